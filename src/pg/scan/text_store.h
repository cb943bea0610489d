/*
 * Keeps the texts of a scan's columns that have bags, or may yet get them. In the end they follow
 * the rows in their file, and each row has a cell that says where its own lies.
 */
#ifndef BPN_TEXT_STORE_H
#define BPN_TEXT_STORE_H

#include "pg/scan/row_file.h"

typedef struct BpnTextStore BpnTextStore;
typedef struct BpnTextKeeper BpnTextKeeper; /* of one column */

BpnTextStore *bpn_create_text_store(void);

/* Columns of one `pass`, 0 or 1, get their values in one walk over the rows. */
BpnTextKeeper *bpn_keep_texts(BpnTextStore *store, int pass);

/* Whether further rows with this code need not be noted. */
bool bpn_knows_text(const BpnTextKeeper *keeper, uint32 code);
/* `code` is the row's own cell if equal codes mean equal texts, and else BPN_NULL_CODE. */
void bpn_note_text(BpnTextKeeper *keeper, BpnText text, uint32 code, int64 row);

/* Says that the column's field has a bag. The other columns' texts will be lost. */
void bpn_want_texts(BpnTextKeeper *keeper, BpnField *field);
/* Gives those fields their cells, while the rows still have the numbers that they were noted by. */
void bpn_add_text_cells(BpnTextStore *store, BpnRowFile *rows);
/* After this the rows may not change. Returns where the texts start. */
int64 bpn_append_texts(BpnTextStore *store, BpnRowFile *rows);

#endif
