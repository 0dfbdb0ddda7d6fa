#include "gateway/heartbeat.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "store/base/util.h"

enum { SILENT_INTERVALS = 2, UNANSWERED_PACKETS = 2, NEGLECTED_CHECKS = 3 };

/* A ping waits behind all that was written before it, in buffers that cannot be seen from here. So
 * the peer is given the time to read those at a kilobyte a second. */
enum { SLOWEST_READ_US_PER_BYTE = 1000 };

/* The sweep's timer is not exact. */
enum { EARLY_US = 100 * 1000 };

bool heartbeat_is_due(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us)
{
    if (!interval_us || now_us + EARLY_US < heartbeat->next_us)
        return false;
    bool is_new = !heartbeat->next_us;
    heartbeat->next_us = now_us + interval_us;
    return !is_new;
}

bool heartbeat_beat(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us)
{
    if (!heartbeat->pong_due_us)
        heartbeat->wants_ping = true;
    else if (heartbeat->has_sign_of_life)
        heartbeat->pong_due_us =
            MAX_OF(heartbeat->pong_due_us, now_us + SILENT_INTERVALS * interval_us);
    else if (now_us >= heartbeat->pong_due_us)
        return false;
    heartbeat->has_sign_of_life = false;
    return true;
}

void heartbeat_ping_written(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us)
{
    heartbeat->pong_due_us = now_us + SILENT_INTERVALS * interval_us +
                             (int64_t)heartbeat->unpinged_bytes * SLOWEST_READ_US_PER_BYTE;
    heartbeat->unpinged_bytes = 0;
    heartbeat->wants_ping = false;
}

static struct tcp_info read_tcp_info(int descriptor)
{
    struct tcp_info info = {0};
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

bool socket_peer_has_vanished(int descriptor, int64_t interval_us)
{
    struct tcp_info info = read_tcp_info(descriptor);
    bool ignores_data = info.tcpi_retransmits >= UNANSWERED_PACKETS &&
                        info.tcpi_last_ack_recv > info.tcpi_last_data_sent;
    return (ignores_data || info.tcpi_probes > UNANSWERED_PACKETS) &&
           (int64_t)info.tcpi_last_ack_recv * 1000 >= SILENT_INTERVALS * interval_us;
}

bool socket_is_neglected(int descriptor, struct neglect *neglect)
{
    if (poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) != 1) {
        neglect->checks = 0;
        return false;
    }
    int unread_bytes = 0;
    ioctl(descriptor, FIONREAD, &unread_bytes);
    uint64_t read_bytes = read_tcp_info(descriptor).tcpi_bytes_received - (uint64_t)unread_bytes;
    if (read_bytes != neglect->read_bytes)
        *neglect = (struct neglect){read_bytes, 0};
    return ++neglect->checks >= NEGLECTED_CHECKS;
}
