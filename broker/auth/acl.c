#include "broker/auth/acl.h"

bool acl_open(struct broker *broker UNUSED, struct error *error UNUSED)
{
    return true;
}
void acl_close(struct broker *broker UNUSED)
{
}
