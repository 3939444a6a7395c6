#include "ecg_ble.h"

_Static_assert(SNQ_ECG_AF_FRAME_BYTES <= ECG_BLE_PAYLOAD, "export with --set link.frame_bytes=20");

/* With no one listening the radio counts as busy, so the node keeps its windows. */
static bool send_packet(void *context, const uint8_t *packet, size_t size)
{
    ecg_ble_t *link = context;
    return link->is_subscribed && link->notify(link->stack, packet, size);
}

bool ecg_ble_start(ecg_ble_t *link, snq_ecg_af_setup_t setup, ecg_ble_notify_t *notify, void *stack)
{
    link->notify = notify;
    link->stack = stack;
    link->written = link->taken = link->presses = link->marked = 0;
    link->is_subscribed = false;
    setup.send = notify ? send_packet : NULL;
    setup.context = link;
    return snq_ecg_af_node_start(&link->node, &setup);
}

void ecg_ble_poll(ecg_ble_t *link, const int32_t *readings, size_t count)
{
    for (; link->taken != link->written; link->taken = link->taken + 1)
        snq_ecg_af_node_receive(&link->node, &link->inbox[link->taken % ECG_BLE_INBOX], 1);
    if (count)
        snq_ecg_af_node_push(&link->node, readings, count);
    unsigned presses = link->presses;
    if (presses != link->marked)
        snq_ecg_af_node_mark(&link->node);
    link->marked = presses;
    snq_ecg_af_node_flush(&link->node);
}

void ecg_ble_finish(ecg_ble_t *link)
{
    snq_ecg_af_node_finish(&link->node);
}

void ecg_ble_on_subscription(ecg_ble_t *link, bool is_subscribed)
{
    link->is_subscribed = is_subscribed;
}

void ecg_ble_on_write(ecg_ble_t *link, const uint8_t *bytes, size_t count)
{
    unsigned written = link->written;
    if (count > ECG_BLE_INBOX - (written - link->taken))
        return;
    for (size_t at = 0; at < count; at++)
        link->inbox[written++ % ECG_BLE_INBOX] = bytes[at];
    link->written = written;
}

void ecg_ble_on_button(ecg_ble_t *link)
{
    link->presses = link->presses + 1;
}
