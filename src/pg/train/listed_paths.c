/* Which paths there are is known only after the scan, so that is when their names are checked. */
#include "pg/train/listed_paths.h"

#include "pg/types/values.h"

static const BpnOption lists[] = {BPN_OPT_CATEGORICAL, BPN_OPT_TEXT, BPN_OPT_TAGS, BPN_OPT_IGNORE};

static bool leads_to(const char *name, const char *title)
{
    size_t length = strlen(name);

    return strncmp(name, title, length) == 0 && (title[length] == '\0' || title[length] == '.');
}

bool bpn_names_path(const BpnQuery *query, const char *name)
{
    for (int a = 0; a < query->columns->natts; a++) {
        BpnReader reader = bpn_reader(TupleDescAttr(query->columns, a)->atttypid, "");

        if (leads_to(bpn_column_name(query, a), name) && bpn_reads_json(&reader))
            return bpn_try_column(query, name) < 0;
    }
    return false;
}

BpnOption bpn_list_of_path(const BpnQuery *query, const BpnGivenOptions *options, const char *title)
{
    BpnOption found = BPN_OPTIONS;

    for (const BpnOption *list = lists; list < lists + lengthof(lists); list++)
        for (int i = 0; options->json[*list] && i < bpn_json_length(options->json[*list]); i++) {
            const char *name = bpn_json_text(bpn_json_element(options->json[*list], i));

            if (*list == found || !leads_to(name, title) || !bpn_names_path(query, name))
                continue;
            if (found != BPN_OPTIONS)
                BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Give each path one role.",
                          "path \"%s\" is both in \"%s\" and in \"%s\"", title,
                          bpn_option_table[found].key, bpn_option_table[*list].key);
            found = *list;
        }
    return found;
}

static void require_path(const char *name, BpnOption list, List *titles)
{
    const char **names = palloc(list_length(titles) * sizeof(char *));

    for (int t = 0; t < list_length(titles); t++) {
        names[t] = list_nth(titles, t);
        if (leads_to(name, names[t]))
            return;
    }

    const char *nearest = bpn_nearest(name, names, list_length(titles));

    BPN_ERROR(ERRCODE_UNDEFINED_COLUMN,
              nearest ? psprintf("The nearest path there is \"%s\".", nearest)
                      : "Spell it as the summary's \"paths\" do, or take it out of the option.",
              "no feature has a value at the path \"%s\" of option \"%s\"", name,
              bpn_option_table[list].key);
}

void bpn_require_listed_paths(const BpnQuery *query, const BpnGivenOptions *options, List *titles)
{
    for (const BpnOption *list = lists; list < lists + lengthof(lists); list++)
        for (int i = 0; options->json[*list] && i < bpn_json_length(options->json[*list]); i++) {
            const char *name = bpn_json_text(bpn_json_element(options->json[*list], i));

            if (bpn_names_path(query, name))
                require_path(name, *list, titles);
        }
}
