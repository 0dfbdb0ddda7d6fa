/* Keyspace notifications: changes to keys, published on Redis's __keyspace@N__ and __keyevent@N__
 * channels once they are committed. */
#pragma once

#include "store/keyspace/keyspace.h"

/* Has the shape of keyspace_observer.announce, for a broker's observer. */
void notification_publish(struct keyspace_observer *observer, const struct database *database,
                          struct slice name, const char *event);
