#include "broker/delivery/alarms.h"

void producers_attend(struct broker *broker UNUSED, struct database *database UNUSED,
                      struct key *stream UNUSED)
{
}
