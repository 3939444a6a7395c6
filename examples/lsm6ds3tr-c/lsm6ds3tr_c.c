/* Addresses and bits are those of ST's register map, github.com/STMicroelectronics/lsm6ds3tr-c-pid. */
#include "lsm6ds3tr_c.h"

#include <string.h>

enum {
    FIFO_CTRL3 = 0x08, FIFO_CTRL5 = 0x0A, WHO_AM_I = 0x0F, CTRL1_XL = 0x10, CTRL2_G = 0x11,
    CTRL3_C = 0x12, CTRL6_C = 0x15, CTRL7_G = 0x16, FIFO_STATUS1 = 0x3A, FIFO_DATA_OUT_L = 0x3E
};

enum {
    IDENTITY = 0x6A,
    SW_RESET = 0x01, IF_INC = 0x04, BDU = 0x40,
    XL_HM_MODE = 0x10, G_HM_MODE = 0x80, /* 1 turns high performance off */
    FS_XL_8G = 0x0C, FS_G_2000DPS = 0x0C,
    FIFO_XL = 0x01, FIFO_GYRO = 0x08, /* each without decimation */
    FIFO_BYPASS = 0x00, FIFO_CONTINUOUS = 0x06, FIFO_OVER_RUN = 0x40
};

#define MICRO_G_A_STEP 244
#define MICRORADIANS_A_STEP 1222 /* 70 millidegrees, a second */
#define BOOT_US 15000
#define GYROSCOPE_START_US 70000
#define POLL_US 500
#define TIMED_US 300000 /* for each rate */
#define MOST_MISSING 4 /* early samples of a burst that begins before the sensor can */

static const uint32_t nominal_periods_us[IMU_RATES] = {80000, 38462, 19231, 9615};

/* After a failure the rest of a burst does nothing, so one check at its end is enough. */
static void put(imu_t *imu, uint8_t address, unsigned value)
{
    imu->failed = imu->failed || !imu->board.write(imu->board.context, address, (uint8_t)value);
}

static void get(imu_t *imu, uint8_t address, uint8_t *bytes, size_t count)
{
    imu->failed = imu->failed || !imu->board.read(imu->board.context, address, bytes, count);
    if (imu->failed)
        memset(bytes, 0, count);
}

static int64_t now(const imu_t *imu)
{
    return imu->board.now_us(imu->board.context);
}

static void sleep_until(const imu_t *imu, int64_t time_us)
{
    imu->board.sleep_until(imu->board.context, time_us);
}

static void set_gyroscope(imu_t *imu, bool on)
{
    put(imu, CTRL2_G, (on ? imu->rate << 4 : 0) | FS_G_2000DPS);
    imu->has_gyroscope = on;
}

/* The FIFO may be set up only in bypass mode, which empties it. No words stop it. */
static void set_fifo(imu_t *imu, unsigned words)
{
    put(imu, FIFO_CTRL5, FIFO_BYPASS);
    if (words) {
        put(imu, FIFO_CTRL3, words == IMU_AXES ? FIFO_XL | FIFO_GYRO : FIFO_XL);
        put(imu, FIFO_CTRL5, imu->rate << 3 | FIFO_CONTINUOUS);
    }
    imu->fifo_words = (uint8_t)words;
    imu->is_new_fifo = true;
}

static void set_rate(imu_t *imu, unsigned rate)
{
    set_fifo(imu, 0);
    set_gyroscope(imu, false);
    if (rate) { /* each time, as a brown-out would bring back ten times the current unnoticed */
        put(imu, CTRL3_C, BDU | IF_INC);
        put(imu, CTRL6_C, XL_HM_MODE);
        put(imu, CTRL7_G, G_HM_MODE);
    }
    put(imu, CTRL1_XL, rate << 4 | FS_XL_8G);
    imu->rate = (uint8_t)rate;
}

static unsigned sets_waiting(imu_t *imu)
{
    uint8_t status[4];
    get(imu, FIFO_STATUS1, status, sizeof status);
    unsigned words = status[0] | (status[1] & 0x07u) << 8, pattern = status[2] | (status[3] & 0x03u) << 8;
    /* Only whole sets are ever read, so the next word must begin one. */
    imu->failed = imu->failed || (status[1] & FIFO_OVER_RUN) || (words && pattern);
    return imu->failed ? 0 : words / imu->fifo_words;
}

static void drain_fifo(imu_t *imu)
{
    for (unsigned left = sets_waiting(imu); left; left--) {
        if (imu->count == IMU_MOST_SAMPLES) { /* woken late: the newest are kept */
            memmove(imu->sets[0], imu->sets[1], --imu->count * sizeof imu->sets[0]);
            imu->first_with_gyroscope -= imu->first_with_gyroscope > 0;
        }
        int16_t *set = imu->sets[imu->count];
        uint8_t bytes[2 * IMU_AXES];
        get(imu, FIFO_DATA_OUT_L, bytes, 2u * imu->fifo_words);
        memset(set, 0, sizeof imu->sets[0]);
        for (unsigned word = 0; word < imu->fifo_words; word++) /* the gyroscope's come first */
            set[(word + imu->fifo_words - 3) % IMU_AXES] = (int16_t)(bytes[2 * word] | bytes[2 * word + 1] << 8);
        if (imu->is_new_fifo) { /* its first set is invalid: the one before holds that place */
            imu->is_new_fifo = false;
            if (!imu->count)
                continue;
            memcpy(set, set - IMU_AXES, sizeof imu->sets[0]);
            imu->first_with_gyroscope++;
        }
        imu->count++;
    }
}

/* Return when the FIFO has first been seen with so many sets. */
static int64_t wait_for_sets(imu_t *imu, unsigned sets, int64_t limit_us)
{
    while (sets_waiting(imu) < sets && !(imu->failed = imu->failed || now(imu) > limit_us))
        sleep_until(imu, now(imu) + POLL_US);
    return now(imu);
}

bool imu_start(imu_t *imu, const imu_board_t *board)
{
    uint8_t identity;
    memset(imu, 0, sizeof *imu);
    imu->board = *board;
    sleep_until(imu, now(imu) + BOOT_US);
    get(imu, WHO_AM_I, &identity, 1);
    imu->failed = identity != IDENTITY;
    put(imu, CTRL3_C, SW_RESET | IF_INC);
    sleep_until(imu, now(imu) + BOOT_US);
    for (unsigned at = 0; at < IMU_RATES; at++) {
        unsigned periods = TIMED_US / nominal_periods_us[at] + 1;
        int64_t limit_us = now(imu) + 3 * TIMED_US;
        set_rate(imu, at + 1);
        set_fifo(imu, 3);
        int64_t first_us = wait_for_sets(imu, 2, limit_us);
        imu->periods_us[at] = (uint32_t)((wait_for_sets(imu, 2 + periods, limit_us) - first_us) / periods);
    }
    if (imu->failed)
        memset(imu->periods_us, 0, sizeof imu->periods_us);
    return imu_stop(imu) && imu->periods_us[0];
}

/* How many of the sensor's samples before its newest lies the nearest to so many ticks back. */
static unsigned samples_back(const imu_t *imu, unsigned ticks)
{
    uint32_t period_us = imu->periods_us[imu->rate - 1];
    return (ticks * imu->burst.period_us + period_us / 2) / period_us;
}

static bool is_short(const imu_t *imu, unsigned wanted, unsigned read)
{
    return wanted && (read < 2 || samples_back(imu, wanted - 1) >= read + MOST_MISSING);
}

bool imu_read_burst(imu_t *imu, const imu_burst_t *burst)
{
    unsigned rate = 1; /* the slowest that keeps up */
    while (rate < IMU_RATES && nominal_periods_us[rate - 1] > burst->period_us + burst->period_us / 20)
        rate++;
    int64_t period_us = imu->periods_us[rate - 1], end_us = burst->end_us;
    if (!period_us) { /* imu_start has failed */
        sleep_until(imu, end_us);
        return false;
    }
    /* Start two samples early: one is invalid, and the newest may be almost a period old. */
    int64_t start_us = end_us - (burst->samples - 1) * (int64_t)burst->period_us - 2 * period_us;
    int64_t gyroscope_us = start_us + (burst->samples - burst->gyroscope_samples) * (int64_t)burst->period_us;
    int64_t warm_up_us = burst->gyroscope_samples ? gyroscope_us - GYROSCOPE_START_US : end_us;
    int64_t wake_us = warm_up_us < start_us ? warm_up_us : start_us;

    imu->burst = *burst;
    imu->count = imu->first_with_gyroscope = 0;
    if (imu->failed || imu->rate != rate || now(imu) < wake_us) {
        imu_stop(imu);
        sleep_until(imu, wake_us);
        set_rate(imu, rate);
    }
    if (imu->has_gyroscope && now(imu) < warm_up_us) {
        set_fifo(imu, 0);
        set_gyroscope(imu, false);
    }
    if (!imu->fifo_words)
        set_fifo(imu, 3);
    if (burst->gyroscope_samples && !imu->has_gyroscope) {
        sleep_until(imu, warm_up_us);
        set_gyroscope(imu, true);
        sleep_until(imu, now(imu) + GYROSCOPE_START_US);
        drain_fifo(imu);
        imu->first_with_gyroscope = imu->count;
        set_fifo(imu, IMU_AXES);
    }
    sleep_until(imu, end_us);
    drain_fifo(imu);

    imu->failed = imu->failed || is_short(imu, burst->samples, imu->count) ||
                  is_short(imu, burst->gyroscope_samples, imu->count - imu->first_with_gyroscope);
    return !imu->failed;
}

static int32_t scaled(int16_t steps, int32_t millionths_a_step)
{
    return (steps * millionths_a_step + (steps < 0 ? -500 : 500)) / 1000;
}

/* The model's ticks are 40 ms apart where the sensor's samples are about 38.5. The nearest sample
 * keeps the movement's size, which interpolation would shrink by an amount that varies. */
void imu_sample(const imu_t *imu, unsigned index, int32_t sample[IMU_AXES])
{
    unsigned ticks = imu->burst.samples - 1 - index, back = samples_back(imu, ticks);
    unsigned at = back < imu->count ? imu->count - 1 - back : 0;
    unsigned gyroscope_at = at > imu->first_with_gyroscope ? at : imu->first_with_gyroscope;
    for (unsigned axis = 0; axis < 3; axis++) {
        sample[axis] = scaled(imu->sets[at][axis], MICRO_G_A_STEP);
        sample[3 + axis] = ticks < imu->burst.gyroscope_samples
                               ? scaled(imu->sets[gyroscope_at][3 + axis], MICRORADIANS_A_STEP)
                               : 0;
    }
}

bool imu_stop(imu_t *imu)
{
    imu->failed = false;
    set_rate(imu, 0);
    return !imu->failed;
}
