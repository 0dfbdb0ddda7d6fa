#include "store/base/thread.h"

#include <errno.h>
#include <signal.h>

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
                  struct error *error)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code) {
        errno = code;
        return error_from_errno(error, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return true;
}
