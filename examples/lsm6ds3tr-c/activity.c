#include "activity.h"

#define TICK_US (INT64_C(1000000000) / SNQ_ACTIVITY_RATE_MILLIHERTZ)
#define WINDOW_US (SNQ_ACTIVITY_WINDOW * TICK_US)

/* The driver's axes are the model's channels: acceleration, then rotation if it has any. */
typedef char the_model_must_be_for_motion[SNQ_ACTIVITY_CHANNEL_ACC_X == 0 && SNQ_ACTIVITY_CHANNELS <= IMU_AXES ? 1 : -1];

bool activity_start(activity_t *activity, const imu_board_t *board)
{
    bool fits = true; /* with room for a sensor that runs fast */
    for (unsigned level = 0; level < SNQ_ACTIVITY_LEVELS; level++)
        fits = fits && snq_activity_levels[level].samples * 9 / 8 <= IMU_MOST_SAMPLES;
    bool has_sensor = imu_start(&activity->imu, board);
    activity->end_us = board->now_us(board->context);
    return snq_activity_node_start(&activity->node, SNQ_ACTIVITY_ALL_CHANNELS) && has_sensor && fits;
}

void activity_next(activity_t *activity, snq_activity_decision_t *decision)
{
    const snq_activity_level_t *level = snq_activity_node_level(&activity->node);
    const imu_board_t *board = &activity->imu.board;
    int64_t now_us = board->now_us(board->context);
    if (now_us > activity->end_us + WINDOW_US) /* after a pause, go on from now */
        activity->end_us = now_us;
    activity->end_us += WINDOW_US;

    imu_burst_t burst = {activity->end_us, (uint32_t)(level->stride * TICK_US), level->samples,
                         level->gyroscope_samples};
    bool is_whole = imu_read_burst(&activity->imu, &burst);
    for (unsigned index = 0; index < burst.samples; index++) {
        int32_t sample[IMU_AXES] = {SNQ_ACTIVITY_INVALID};
        if (is_whole)
            imu_sample(&activity->imu, index, sample);
        snq_activity_node_push(&activity->node, sample, decision);
    }
}
