/* What errors mean, and which of them programs see. */
#include "private.h"

bool is_unanswered(int error)
{
    return error == -EHOSTDOWN || error == -EKEYREJECTED || error == -ECONNRESET ||
           error == -ESHUTDOWN || error == -EINTR || error == -REMOTE_ELOST;
}

bool is_missing(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL;
}

int public_error(int error)
{
    switch (error) {
    case -EKEYREJECTED:
        return -EACCES;
    case -ESHUTDOWN:
        return -ENOTCONN;
    case -REMOTE_ELOST:
        return -EIO;
    case -EAGAIN:
        return -ESTALE;
    default:
        return error;
    }
}

int admin_error(int error)
{
    return error == -EKEYREJECTED ? error : public_error(error);
}

bool may_serve_offline(const struct fs *fs, int error)
{
    return error == -EHOSTDOWN && fs->config->offline && fs->config->cache != CACHE_STRICT;
}
