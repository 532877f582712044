/* Stands for the stub of a Knarr with another zstd: `compress-frames LEVEL` with the system's library.
 * It adds a checksum, so that its frames differ from Knarr's even where the two libraries are one release. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

static char content[32 << 20], packed[33 << 20];

int main(int argc, char **argv) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    uint32_t length;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, atoi(argv[argc - 1]));
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    fclose(fopen("the-stub-ran", "w"));
    while (fread(&length, 4, 1, stdin) && fread(content, length, 1, stdin)) {
        length = ZSTD_compress2(context, packed, sizeof packed, content, length);
        fwrite(&length, 4, 1, stdout);
        fwrite(packed, length, 1, stdout);
        fflush(stdout);
    }
}
