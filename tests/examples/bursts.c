/* Reads bursts through the driver from a mock that reports the time, and prints what comes.
 * Usage: bursts CLOCK BUS_DOWN_S BROWN_OUT_S LATE_S (STRIDE SAMPLES GYROSCOPE_SAMPLES)... */
#include <stdio.h>
#include <stdlib.h>

#include "mock.h"

#define WINDOW_US 2560000

static int64_t end_us;

/* Milliseconds before the window's end, give or take an axis's number. */
static void move(int64_t time_us, double sample[IMU_AXES])
{
    for (unsigned axis = 0; axis < IMU_AXES; axis++)
        sample[axis] = (double)(end_us - time_us) / 1000 + 100 * axis;
}

int main(int count, char **arguments)
{
    static mock_t mock = {.move = move};
    static imu_t imu;
    mock.clock = atof(arguments[1]);
    imu_board_t board = mock_board(&mock);
    if (!imu_start(&imu, &board))
        return 2;
    end_us = mock.now_us;
    if (atof(arguments[2])) {
        mock.bus_down_us[0] = end_us + (int64_t)(1e6 * atof(arguments[2]));
        mock.bus_down_us[1] = mock.bus_down_us[0] + 1000000;
    }
    if (atof(arguments[3]))
        mock.brown_out_us = end_us + (int64_t)(1e6 * atof(arguments[3]));
    for (char **at = arguments + 5; at < arguments + count; at += 3) {
        board.sleep_until(&mock, end_us + (int64_t)(1e6 * atof(arguments[4])));
        end_us += WINDOW_US;
        imu_burst_t burst = {end_us, 20000 * (uint32_t)atoi(at[0]), (uint16_t)atoi(at[1]), (uint16_t)atoi(at[2])};
        mock.charge = 0;
        bool is_whole = imu_read_burst(&imu, &burst);
        printf("%f", mock.charge / WINDOW_US);
        for (unsigned index = 0; is_whole && index < burst.samples; index++) {
            int32_t sample[IMU_AXES];
            imu_sample(&imu, index, sample);
            for (unsigned axis = 0; axis < IMU_AXES; axis++)
                printf(" %ld", (long)sample[axis]);
        }
        puts("");
    }
    return mock.misuses > 0;
}
