#include "broker/delivery/alarms.h"

void policies_attend(struct broker *broker UNUSED, struct database *database UNUSED,
                     struct key *stream UNUSED)
{
}
