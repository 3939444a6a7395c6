/* Written from the datasheet, and shares no constant with the driver. What a real sensor leaves
 * undefined, such as a gyroscope that is warming up, reads as full scale here. */
#include "mock.h"

#include <math.h>
#include <string.h>

#define GARBAGE INT16_MAX
#define BYTE_US 23 /* I2C at 400 kHz */

static unsigned accelerometer_rate(const mock_t *mock) { return mock->registers[0x10] >> 4; }
static unsigned gyroscope_rate(const mock_t *mock) { return mock->registers[0x11] >> 4; }
static unsigned fifo_mode(const mock_t *mock) { return mock->registers[0x0A] & 7u; }
static bool stores_gyroscope(const mock_t *mock) { return mock->registers[0x08] >> 3 & 7u; }

static double period_us(const mock_t *mock)
{
    return 1e6 / (6.5 * (1u << accelerometer_rate(mock)) * mock->clock);
}

/* ST AN5130, table 7. */
static double microamps(const mock_t *mock)
{
    static const double alone[] = {3, 9, 14, 25, 44}, both[] = {3, 240, 260, 290, 360};
    bool is_frugal = mock->registers[0x15] & 0x10;
    if (gyroscope_rate(mock))
        return is_frugal && mock->registers[0x16] & 0x80 ? both[gyroscope_rate(mock)] : 900;
    return is_frugal || !accelerometer_rate(mock) ? alone[accelerometer_rate(mock)] : 150;
}

static void reset(mock_t *mock)
{
    memset(mock->registers, 0, sizeof mock->registers);
    mock->registers[0x0F] = 0x6A;
    mock->registers[0x12] = 0x04;
    mock->words = mock->pattern = 0;
}

static void store(mock_t *mock, double steps)
{
    if (mock->words == MOCK_FIFO_WORDS) {
        mock->oldest++, mock->words--;
        mock->has_overrun = true;
    }
    mock->fifo[(mock->oldest + mock->words++) % MOCK_FIFO_WORDS] = (int16_t)fmax(fmin(rint(steps), INT16_MAX), INT16_MIN);
}

static void take_sample(mock_t *mock)
{
    static const double mg[] = {0.061, 0.488, 0.122, 0.244}, millidegrees[] = {8.75, 17.5, 35, 70};
    double sample[IMU_AXES], radians_a_degree = acos(-1) / 180;
    bool is_warm = gyroscope_rate(mock) && mock->now_us >= mock->gyroscope_ready_us;
    bool has_rotation = is_warm && !mock->gyroscope_discards && !mock->is_new_fifo;
    mock->gyroscope_discards -= is_warm && mock->gyroscope_discards;
    if (fifo_mode(mock) != 6)
        return;
    mock->misuses += (mock->registers[0x0A] >> 3 & 15u) != accelerometer_rate(mock);
    mock->move(mock->now_us, sample);
    for (unsigned axis = 3; stores_gyroscope(mock) && axis < 6; axis++) {
        double step = millidegrees[mock->registers[0x11] >> 2 & 3] * radians_a_degree;
        store(mock, has_rotation ? sample[axis] / step : GARBAGE);
    }
    for (unsigned axis = 0; mock->registers[0x08] & 7 && axis < 3; axis++)
        store(mock, mock->is_new_fifo ? GARBAGE : sample[axis] / mg[mock->registers[0x10] >> 2 & 3]);
    mock->is_new_fifo = false;
}

static void sleep_until(void *context, int64_t time_us)
{
    mock_t *mock = context;
    while (mock->now_us < time_us) {
        int64_t next_us = time_us, sample_us = (int64_t)ceil(mock->next_sample_us);
        if (accelerometer_rate(mock) && sample_us < next_us)
            next_us = sample_us;
        if (mock->now_us < mock->brown_out_us && mock->brown_out_us < next_us)
            next_us = mock->brown_out_us;
        mock->charge += microamps(mock) * (double)(next_us - mock->now_us);
        mock->now_us = next_us;
        if (next_us == mock->brown_out_us)
            reset(mock);
        if (accelerometer_rate(mock) && next_us == sample_us) {
            take_sample(mock);
            mock->next_sample_us += period_us(mock);
        }
    }
}

static bool transfer(mock_t *mock, size_t bytes)
{
    sleep_until(mock, mock->now_us + BYTE_US * (int64_t)(bytes + 2));
    return mock->now_us < mock->bus_down_us[0] || mock->now_us >= mock->bus_down_us[1];
}

static uint8_t read_register(mock_t *mock, unsigned address)
{
    uint16_t word = (uint16_t)mock->fifo[mock->oldest % MOCK_FIFO_WORDS];
    switch (address) {
    case 0x3A:
        return mock->words & 0xFF;
    case 0x3B:
        return (uint8_t)((mock->words >> 8 & 7) | !mock->words << 4 | mock->has_overrun << 6);
    case 0x3C:
        return (uint8_t)mock->pattern;
    case 0x3E:
        return word & 0xFF;
    case 0x3F:
        mock->misuses += !mock->words || !(mock->registers[0x12] & 0x40); /* empty, or no BDU */
        if (mock->words) {
            mock->oldest++, mock->words--;
            mock->pattern = (mock->pattern + 1) % (stores_gyroscope(mock) ? 6 : 3);
        }
        return word >> 8;
    default:
        return mock->registers[address];
    }
}

static bool read_bus(void *context, uint8_t address, uint8_t *bytes, size_t count)
{
    mock_t *mock = context;
    if (!transfer(mock, count))
        return false;
    for (size_t at = 0; at < count; at++) {
        bytes[at] = read_register(mock, address);
        if (mock->registers[0x12] & 0x04)
            address = address == 0x3F ? 0x3E : address + 1;
    }
    return true;
}

static bool write_bus(void *context, uint8_t address, uint8_t value)
{
    mock_t *mock = context;
    if (!transfer(mock, 1))
        return false;
    unsigned rate = accelerometer_rate(mock), mode = fifo_mode(mock);
    bool had_gyroscope = gyroscope_rate(mock);
    mock->registers[address] = value;
    if (address == 0x12 && value & 0x01)
        reset(mock);
    if (accelerometer_rate(mock) != rate)
        mock->next_sample_us = (double)mock->now_us + period_us(mock);
    if (gyroscope_rate(mock) && !had_gyroscope)
        mock->gyroscope_ready_us = mock->now_us + 70000, mock->gyroscope_discards = 1;
    if (!fifo_mode(mock))
        mock->words = mock->pattern = 0, mock->has_overrun = false, mock->is_new_fifo = true;
    /* The FIFO's rate and contents may change only in bypass mode. */
    mock->misuses += mode && fifo_mode(mock) && (address == 0x08 || accelerometer_rate(mock) != rate);
    mock->misuses += rate && gyroscope_rate(mock) && gyroscope_rate(mock) != accelerometer_rate(mock);
    return true;
}

static int64_t now_us(void *context)
{
    return ((mock_t *)context)->now_us;
}

imu_board_t mock_board(mock_t *mock)
{
    reset(mock);
    return (imu_board_t){read_bus, write_bus, now_us, sleep_until, mock};
}
