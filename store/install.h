/* Puts a copy of another storage's files in the place of a folder's own. The copy lies beside them,
 * with INCOMING_PREFIX before each name. One marker is renamed from step to step:
 *
 *     incoming-whole     the copy is synced; a start would still discard it
 *     install.clearing   the old files go; it holds the name of the folder for them, if any
 *     install.placing    the new files get their names
 */
#pragma once

#include "store/inventory.h"

/* Call once every file of the copy is durable. */
bool install_mark_whole(struct disk *disk, struct error *error);

/* Removes a copy, whole or not, whose install has not begun. */
bool install_discard(struct disk *disk, struct error *error);

/* Puts the files that were kept in place, in a folder whose storage is closed. The old ones are
 * removed or, if `set_aside` is not NULL, moved to a new folder of that name inside this one, on
 * which a server can be started. */
bool incoming_install(struct disk *disk, const char *set_aside, struct error *error);

/* Completes an install that was interrupted, if there is one. */
bool install_resume(struct disk *disk, struct error *error);
