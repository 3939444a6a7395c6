/* Runs the model through the driver and the mock, on movement from standard input.
 *
 * Usage: simulate RATE_HZ [CLOCK] < samples
 * A sample is six 32-bit floats, in g and rad/s. Each window prints its level and label, and the
 * last line is the sensor's mean current.
 */
#include <stdio.h>
#include <stdlib.h>

#include "activity.h"
#include "mock.h"

static double rate_hz;
static int64_t start_us = INT64_MAX, samples_read;
static float latest[IMU_AXES];

static bool read_until(int64_t time_us)
{
    while (time_us > start_us && samples_read <= (double)(time_us - start_us - 1) * rate_hz / 1e6) {
        if (fread(latest, sizeof latest, 1, stdin) != 1)
            return false;
        samples_read++;
    }
    return true;
}

static void move(int64_t time_us, double sample[IMU_AXES])
{
    read_until(time_us);
    for (unsigned axis = 0; axis < IMU_AXES; axis++)
        sample[axis] = 1000 * latest[axis];
}

int main(int count, char **arguments)
{
    static mock_t mock = {.move = move};
    static activity_t activity;
    rate_hz = count > 1 ? atof(arguments[1]) : 0;
    mock.clock = count > 2 ? atof(arguments[2]) : 1;
    imu_board_t board = mock_board(&mock);
    if (rate_hz <= 0 || mock.clock <= 0 || !activity_start(&activity, &board)) {
        fputs("Usage: simulate RATE_HZ [CLOCK, near 1] < samples\n", stderr);
        return 2;
    }
    start_us = activity.end_us;
    mock.charge = 0;
    for (;;) {
        const char *level = snq_activity_node_level(&activity.node)->name;
        snq_activity_decision_t decision;
        activity_next(&activity, &decision);
        if (!read_until(activity.end_us))
            break;
        printf("%s %s\n", level, snq_activity_label_name(decision.label));
    }
    printf("%.1f uA\n", mock.charge / (double)(mock.now_us - start_us));
    return mock.misuses > 0;
}
