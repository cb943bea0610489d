/* Compares two summaries. Either may have been imported or edited, so any key may be absent. */
#include "pg/store/changes.h"

#include "lib/stringinfo.h"

/* The strings of a key that has one, or a list of them. */
static List *strings_of(JsonbValue *summary, const char *key)
{
    JsonbValue *value = bpn_json_is_object(summary) ? bpn_json_member(summary, key) : NULL;
    List *strings = NIL;

    if (value && !bpn_json_is_array(value))
        return list_make1(makeString(bpn_json_text(value)));
    for (int i = 0; value && i < bpn_json_length(value); i++)
        strings = lappend(strings, makeString(bpn_json_text(bpn_json_element(value, i))));
    return strings;
}

static char *join(List *strings, const char *quote)
{
    StringInfoData text;
    ListCell *cell;

    initStringInfo(&text);
    foreach (cell, strings)
        appendStringInfo(&text, "%s%s%s%s", text.len ? ", " : "", quote, strVal(lfirst(cell)),
                         quote);
    return text.data;
}

/* Whether a call that passes values in order would go on working, and give them to other columns.
 */
static bool order_changed(List *before, List *now)
{
    if (list_length(before) != list_length(now))
        return !equal(list_intersection(before, now), list_intersection(now, before));
    for (int f = 0; f < list_length(now); f++)
        if (!equal(list_nth(before, f), list_nth(now, f)) && list_member(before, list_nth(now, f)))
            return true;
    return false;
}

void bpn_warn_of_changes(const char *name, JsonbValue *active, JsonbValue *added)
{
    List *tasks[] = {strings_of(active, "task"), strings_of(added, "task")};
    List *targets[] = {strings_of(active, "targets"), strings_of(added, "targets")};
    List *features[] = {strings_of(active, "features"), strings_of(added, "features")};
    List *threshold = strings_of(active, "threshold");
    List *flagged[] = {strings_of(active, "positive_class"), strings_of(added, "positive_class")};

    if (!tasks[0] || !tasks[1] || !targets[0] || !targets[1])
        return;
    if (!equal(tasks[0], tasks[1]) || !equal(targets[0], targets[1]))
        ereport(
            WARNING,
            errmsg(
                "the new version of model \"%s\" is a %s of %s, but the active one was a %s of %s",
                name, join(tasks[1], ""), join(targets[1], "\""), join(tasks[0], ""),
                join(targets[0], "\"")),
            errhint("If that is a mistake, pass target and task. bpn_activate chooses the version "
                    "in use."));
    else if (order_changed(features[0], features[1]))
        ereport(
            WARNING,
            errmsg("the new version of model \"%s\" takes its features in another order", name),
            errdetail("It takes %s, and the active one took %s.", join(features[1], "\""),
                      join(features[0], "\"")),
            errhint(
                "Calls that pass values in order must change. Those that pass a row need not."));
    if (threshold && !strings_of(added, "threshold") && equal(targets[0], targets[1]))
        ereport(
            WARNING,
            errmsg("the new version of model \"%s\" has no threshold, but the active one had %s",
                   name, join(threshold, "")),
            errhint("To go on flagging rows from there, train with the option \"threshold\"."));
    if (flagged[0] && flagged[1] && !equal(flagged[0], flagged[1]) && equal(targets[0], targets[1]))
        ereport(WARNING,
                errmsg("the threshold of the new version of model \"%s\" is for class %s, but the "
                       "active one's was for %s",
                       name, join(flagged[1], "\""), join(flagged[0], "\"")),
                errhint("The rarer class is the positive one unless you name it. Train with the "
                        "option \"positive_class\"."));
}
