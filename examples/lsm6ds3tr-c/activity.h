/* Joins the driver to a motion model that was exported with `--name activity`. */
#ifndef ACTIVITY_H
#define ACTIVITY_H

#include "lsm6ds3tr_c.h"
#include "snq_activity.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    imu_t imu;
    snq_activity_node_t node; /* its goal can be set between calls */
    int64_t end_us; /* of the last window */
} activity_t;

/* Return false if the sensor doesn't answer, or if a level needs a larger IMU_MOST_SAMPLES. */
bool activity_start(activity_t *activity, const imu_board_t *board);

/* Sleep through one window, and decide it. If the sensor fails, the window is unreadable.
 * Call it again promptly, or call imu_stop: the sensor stays on until then. */
void activity_next(activity_t *activity, snq_activity_decision_t *decision);

#ifdef __cplusplus
}
#endif

#endif
