/* The page's frame and style, and the escaping of users' text. */
#include "pg/report/html.h"

#include "mb/pg_wchar.h"

#define REPLACEMENT_CHARACTER 0xfffd

/* The series' colours are Okabe and Ito's, which colour-blind readers can tell apart. */
static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1c2430;--soft:#5b6675;"
    "--line:#dfe3e8}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#14181e;--card:#1e242d;--ink:#e6e9ee;"
    "--soft:#9aa5b4;--line:#39424f}}\n"
    "body{margin:0 auto;max-width:1160px;padding:16px;background:var(--page);color:var(--ink);"
    "font:14px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{margin:8px 0 0;font-size:26px}h2{margin:0;font-size:16px}\n"
    "p{margin:2px 0 12px;color:var(--soft)}\n"
    "main{display:grid;gap:14px;grid-template-columns:repeat(auto-fill,minmax(min(330px,100%),1fr))"
    ";"
    "grid-auto-flow:dense}\n"
    "section{min-width:0;padding:14px 16px;border:1px solid var(--line);border-radius:8px;"
    "background:var(--card);overflow-x:auto;break-inside:avoid}\n"
    ".wide{grid-column:1/-1}\n"
    "table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 6px;border-bottom:1px solid var(--line);text-align:right;"
    "overflow-wrap:normal}\n"
    "th{font-weight:400;color:var(--soft)}th:first-child{padding-left:0;text-align:left}\n"
    ".matrix td{border:0;text-align:center}.matrix th:first-child{width:1%}"
    ".matrix th{border:0;max-width:64px;overflow-wrap:break-word}"
    ".matrix thead th+th{text-align:center}\n"
    ".bars th{width:52%;overflow-wrap:anywhere}.bars td{white-space:nowrap}"
    ".bars td:nth-child(2){width:28%}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:4px 16px;margin:0}"
    "dt{color:var(--soft)}dd{margin:0;min-width:0}\n"
    "code{font-size:13px;white-space:pre-wrap}\n"
    "svg{display:block;width:100%}svg text{fill:var(--soft);font-size:11px}\n"
    ".grid{stroke:var(--line)}.chance{stroke:var(--soft);stroke-dasharray:4 4}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.8;stroke-linejoin:round}"
    "circle,rect{fill:currentColor}\n"
    ".legend{margin:6px 0 0}.legend span{margin-right:14px}"
    ".legend i{display:inline-block;width:14px;height:4px;margin:0 5px 3px 0;"
    "background:currentColor}\n"
    ".s0{color:#0b84c9}.s1{color:#e08a00}.s2{color:#009e73}.s3{color:#cc79a7}.s4{color:#d55e00}"
    ".s5{color:#56b4e9}\n";

char *bpn_escape(const char *string)
{
    const char *at = bpn_string_to_utf8(string);
    const char *end = at + strlen(at);
    StringInfoData html;

    initStringInfo(&html);
    while (at < end) {
        int length = pg_encoding_verifymbchar(PG_UTF8, at, (int)(end - at));

        if (length == 1 && !strchr("<>&\"'", *at))
            appendStringInfoChar(&html, *at);
        else
            appendStringInfo(&html, "&#%u;",
                             length > 0 ? (unsigned)utf8_to_unicode((const unsigned char *)at)
                                        : REPLACEMENT_CHARACTER);
        at += Max(length, 1);
    }
    return html.data;
}

char *bpn_show_number(double number)
{
    if (!isfinite(number))
        return pstrdup("&ndash;");
    if (fabs(number) < 1000 || fabs(number) >= 1e9)
        return psprintf("%.4g", number + 0.0);

    char *digits = psprintf("%.0f", fabs(number));
    StringInfoData grouped;

    initStringInfo(&grouped);
    if (number < 0)
        appendStringInfoChar(&grouped, '-');
    for (size_t left = strlen(digits); left > 0; left--) {
        appendStringInfoChar(&grouped, *digits++);
        if (left > 1 && left % 3 == 1)
            appendStringInfoChar(&grouped, ',');
    }
    return grouped.data;
}

void bpn_begin_card(StringInfo page, const char *title, const char *note, bool wide)
{
    appendStringInfo(page, "<section%s><h2>%s</h2><p>%s</p>\n", wide ? " class=\"wide\"" : "",
                     title, note);
}

void bpn_end_card(StringInfo page)
{
    appendStringInfoString(page, "</section>\n");
}

void bpn_begin_page(StringInfo page, const char *title)
{
    appendStringInfo(page,
                     "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" "
                     "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                     "<title>%s &middot; bpn</title>\n<style>\n%s</style></head>\n"
                     "<body><h1>%s</h1>\n",
                     title, style, title);
}

void bpn_end_page(StringInfo page)
{
    appendStringInfoString(page, "</body></html>");
}
