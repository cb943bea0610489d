/* Reads and writes temporary files, and lends their descriptors to the worker. */
#include "pg/scan/temp_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

File bpn_create_temp_file(void)
{
    PrepareTempTablespaces();
    return OpenTemporaryFile(false);
}

File bpn_join_temp_file(const char *path)
{
    File file = PathNameOpenFile(path, O_RDWR | PG_BINARY);

    if (file < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open a temporary file: %m"));
    return file;
}

static void name_rows(void *argument)
{
    errcontext("copying the query's rows for bpn_worker");
    if (geterrcode() == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED || geterrcode() == ERRCODE_DISK_FULL)
        errhint("Rows take 4 or 8 bytes a value, and text about its length. Select fewer, or allow "
                "more temporary space (temp_file_limit).");
}

void bpn_write_temp_file(File file, off_t offset, const void *bytes, Size size)
{
    ErrorContextCallback context = {error_context_stack, name_rows, NULL};

    error_context_stack = &context;
    if (size > 0 && FileWrite(file, unconstify(void *, bytes), (int)size, offset,
                              WAIT_EVENT_BUFFILE_WRITE) != (int)size)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not write to a temporary file: %m"));
    error_context_stack = context.previous;
}

void bpn_read_temp_file(File file, off_t offset, void *bytes, Size size)
{
    if (size > 0 && FileRead(file, bytes, (int)size, offset, WAIT_EVENT_BUFFILE_READ) != (int)size)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read from a temporary file: %m"));
}

/* A file whose descriptor the worker may hold. No two temporary files have the same path. */
typedef struct Loan {
    struct Loan *next;
    ResourceOwner owner;
    char path[FLEXIBLE_ARRAY_MEMBER];
} Loan;

static Loan *loans;

/* Removing a file frees nothing while a stopped or stuck worker has it open. Emptying it does. */
static void recall_loans(ResourceReleasePhase phase, bool commit, bool top_level, void *argument)
{
    for (Loan **link = &loans; phase == RESOURCE_RELEASE_BEFORE_LOCKS && *link;) {
        Loan *loan = *link;

        if (loan->owner != CurrentResourceOwner) {
            link = &loan->next;
            continue;
        }
        if (!commit && truncate(loan->path, 0) != 0 && errno != ENOENT)
            ereport(LOG, errcode_for_file_access(),
                    errmsg("could not truncate file \"%s\": %m", loan->path));
        *link = loan->next;
        pfree(loan);
    }
}

static void note_loan(const char *path)
{
    static bool registered;
    Size size = strlen(path) + 1;

    if (!registered)
        RegisterResourceReleaseCallback(recall_loans, NULL);
    registered = true;

    Loan *loan = MemoryContextAlloc(TopMemoryContext, offsetof(Loan, path) + size);

    loan->next = loans;
    loan->owner = CurrentResourceOwner;
    memcpy(loan->path, path, size);
    loans = loan;
}

int bpn_lend_temp_file(File file)
{
    /* PostgreSQL closes descriptors when it is short of them. This opens it again. */
    if (FileSize(file) < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open a temporary file: %m"));
    note_loan(FilePathName(file));
    return FileGetRawDesc(file);
}

/* It is emptied only once it is closed, so that the log and the statistics get its size. */
void bpn_discard_temp_file(File file)
{
    int descriptor = OpenTransientFile(FilePathName(file), O_WRONLY | PG_BINARY);

    if (descriptor >= 0)
        FileClose(file);
    if (descriptor < 0 || ftruncate(descriptor, 0) != 0 || CloseTransientFile(descriptor) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not empty a temporary file: %m"));
}
