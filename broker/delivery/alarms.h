/* Does the work of keys whose alarms have rung: see store/keyspace/alarm.h. */
#pragma once

#include "broker/core/broker.h"

/* Works for about a millisecond at most. Call between commands. */
void alarms_ring(struct broker *broker);

/* Each does a little of what is due for the key, in well under a millisecond, and sets its alarm
 * for the rest. Those for a stream leave the key where it is. */
void policies_attend(struct broker *broker, struct database *database, struct key *stream);
void producers_attend(struct broker *broker, struct database *database, struct key *stream);
void retention_attend(struct broker *broker, struct database *database, struct key *key);
void schedules_attend(struct broker *broker, struct database *schedules, struct key *key);
