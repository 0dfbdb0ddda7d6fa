/* The broker's keyspace and storage: opens them, passes their changes on, and loads them again. */
#pragma once

#include "broker/core/broker.h"

/* Recovers the keyspace. */
bool dataset_open(struct broker *broker, const struct broker_options *options, struct error *error);

/* Applies the settings. */
void dataset_configure(struct broker *broker);

/* Leaves only the clients that refer to nothing in the keyspace or the log. */
void dataset_close_busy_clients(struct broker *broker);

typedef bool dataset_change(struct disk *disk, void *context, struct error *error);

/* For a follower, after that: closes the storage, has `change` made to its folder, and recovers.
 * After a failure the process must exit. */
bool dataset_reload(struct broker *broker, dataset_change *change, void *context,
                    struct error *error);
