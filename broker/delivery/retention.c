#include "broker/delivery/alarms.h"

void retention_attend(struct broker *broker UNUSED, struct database *database UNUSED,
                      struct key *stream UNUSED)
{
}
