/* Reads bursts from an LSM6DS3TR-C through its FIFO, and keeps it powered down between them. */
#ifndef LSM6DS3TR_C_H
#define LSM6DS3TR_C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IMU_AXES 6 /* acceleration in mg, then rotation in mrad/s */
#define IMU_RATES 4 /* nominally 12.5, 26, 52 and 104 Hz */
#define IMU_MOST_SAMPLES 72 /* a burst's, counted at the sensor's rate */

/* What your board supplies. The bus may be I2C or SPI, and returns false if a transfer fails. */
typedef struct {
    bool (*read)(void *context, uint8_t address, uint8_t *bytes, size_t count);
    bool (*write)(void *context, uint8_t address, uint8_t value);
    int64_t (*now_us)(void *context);
    void (*sleep_until)(void *context, int64_t time_us); /* returns at once for a past time */
    void *context;
} imu_board_t;

typedef struct {
    int64_t end_us; /* the time of the last sample */
    uint32_t period_us;
    uint16_t samples;
    uint16_t gyroscope_samples; /* the last of them */
} imu_burst_t;

typedef struct {
    imu_board_t board;
    uint32_t periods_us[IMU_RATES]; /* as measured */
    int16_t sets[IMU_MOST_SAMPLES][IMU_AXES];
    uint16_t count, first_with_gyroscope;
    uint8_t rate, fifo_words; /* the rate's code, or 0 if powered down; words in a FIFO set */
    bool has_gyroscope, is_new_fifo, failed;
    imu_burst_t burst;
} imu_t;

/* Reset the sensor, and time its rates against your clock, which takes about 2 s. */
bool imu_start(imu_t *imu, const imu_board_t *board);

/* Sleep through a burst, and fetch it. Return false if the bus failed or samples are missing.
 * The sensor runs on, in case the next burst follows at once: ask for that, or call imu_stop. */
bool imu_read_burst(imu_t *imu, const imu_burst_t *burst);

/* Give one of the burst's samples, from 0. Rotation is 0 where the gyroscope was off. */
void imu_sample(const imu_t *imu, unsigned index, int32_t sample[IMU_AXES]);

bool imu_stop(imu_t *imu);

#ifdef __cplusplus
}
#endif

#endif
