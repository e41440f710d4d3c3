/* libarchive reaches OpenSSL only through these tables, and only once it has
 * been given a password, which the tool never gives. With these in their place,
 * the wheel needs no OpenSSL. */

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const void* const __archive_cryptor[16] = {0};
const void* const __archive_hmac[16] = {0};
/* NOLINTEND(bugprone-reserved-identifier) */
