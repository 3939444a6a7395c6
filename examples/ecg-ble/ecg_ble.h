/* An ECG node behind two GATT characteristics: one that notifies, and one that is written to.
 *
 * The library's calls must not overlap, but a Bluetooth stack calls back when it likes. So its
 * callbacks only leave word here, and your main loop does the rest. This is C11, for its atomics.
 */
#ifndef ECG_BLE_H
#define ECG_BLE_H

#include "snq_ecg_af.h"

/* Each shared field has one writer, so a core with no atomic exchange will do. */
#ifdef __cplusplus
#include <atomic>
using std::atomic_bool;
using std::atomic_uint;
extern "C" {
#else
#include <stdatomic.h>
#endif

#define ECG_BLE_PAYLOAD 20 /* what the default ATT MTU of 23 leaves */
#define ECG_BLE_INBOX 256 /* a power of two */

/* Queue one notification. Return false if the stack has no free buffer. */
typedef bool ecg_ble_notify_t(void *stack, const uint8_t *payload, size_t size);

typedef struct {
    snq_ecg_af_node_t node;
    ecg_ble_notify_t *notify;
    void *stack;
    uint8_t inbox[ECG_BLE_INBOX];
    atomic_uint written, taken; /* bytes of the inbox, ever */
    atomic_uint presses;
    unsigned marked; /* of those presses */
    atomic_bool is_subscribed;
} ecg_ble_t;

/* From the main loop. `setup` is the node's, less `send` and `context`. */
bool ecg_ble_start(ecg_ble_t *link, snq_ecg_af_setup_t setup, ecg_ble_notify_t *notify, void *stack);

/* From the main loop: with each block from the ADC, and with none when a buffer has come free. */
void ecg_ble_poll(ecg_ble_t *link, const int32_t *readings, size_t count);

/* From the main loop. Go on polling for as long as you can afford, for the gateway's requests. */
void ecg_ble_finish(ecg_ble_t *link);

/* From the stack: true when notifications are turned on, and false when off or disconnected. */
void ecg_ble_on_subscription(ecg_ble_t *link, bool is_subscribed);

/* From the stack, with each write. One that doesn't fit is dropped, and the gateway asks again. */
void ecg_ble_on_write(ecg_ble_t *link, const uint8_t *bytes, size_t count);

/* From the button's interrupt. */
void ecg_ble_on_button(ecg_ble_t *link);

#ifdef __cplusplus
}
#endif

#endif
