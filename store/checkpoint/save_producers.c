#include "store/checkpoint/saver.h"

void save_producers(struct saver *saver UNUSED, unsigned database UNUSED, struct key *key UNUSED)
{
}
