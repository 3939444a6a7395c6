/* An LSM6DS3TR-C as its registers show it, with a clock that jumps ahead when the board sleeps. */
#ifndef MOCK_H
#define MOCK_H

#include "lsm6ds3tr_c.h"

#define MOCK_FIFO_WORDS 2048

typedef struct {
    /* Yours to set. */
    void (*move)(int64_t time_us, double sample[IMU_AXES]); /* in mg and mrad/s */
    double clock; /* its oscillator's speed, where 1 gives 13, 26, 52 and 104 Hz */
    int64_t bus_down_us[2]; /* from when, and until when, every transfer fails */
    int64_t brown_out_us; /* when it loses its settings, or 0 */

    /* Yours to read. */
    int64_t now_us;
    double charge; /* in µA × µs */
    unsigned misuses; /* things that the datasheet forbids */

    uint8_t registers[128];
    int16_t fifo[MOCK_FIFO_WORDS];
    unsigned oldest, words, pattern, gyroscope_discards;
    double next_sample_us;
    int64_t gyroscope_ready_us;
    bool is_new_fifo, has_overrun;
} mock_t;

imu_board_t mock_board(mock_t *mock);

#endif
