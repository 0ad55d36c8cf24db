CREATE TABLE tokentill_identity (format_and_currency TEXT NOT NULL);

CREATE TABLE tokentill_accounts (id SORTED_TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE tokentill_holds (
    id SORTED_TEXT PRIMARY KEY, body TEXT NOT NULL, account SORTED_TEXT NOT NULL, expires_ms BIGINT NOT NULL
);

CREATE TABLE tokentill_entries (
    position SEQUENCE, id SORTED_TEXT NOT NULL UNIQUE, body TEXT NOT NULL, account SORTED_TEXT NOT NULL
);
CREATE INDEX tokentill_entries_by_account ON tokentill_entries (account, position);

CREATE TABLE tokentill_keys (id SORTED_TEXT PRIMARY KEY, body TEXT NOT NULL, account SORTED_TEXT NOT NULL);
CREATE INDEX tokentill_keys_by_account ON tokentill_keys (account);

CREATE TABLE tokentill_counters (id SORTED_TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE tokentill_memos (id SORTED_TEXT PRIMARY KEY, body TEXT NOT NULL, expires_ms BIGINT NOT NULL);
CREATE INDEX tokentill_memos_by_expiry ON tokentill_memos (expires_ms);

CREATE TABLE tokentill_readers (
    id SORTED_TEXT PRIMARY KEY,
    position BIGINT NOT NULL DEFAULT 0,
    taker TEXT NOT NULL DEFAULT '',
    taken_until_ms BIGINT NOT NULL DEFAULT 0
);

-- A monthly row's `day` is a month. A site row's `account` is blank, and its `key_id` names the writer.
CREATE TABLE tokentill_totals (
    grain SORTED_TEXT, day SORTED_TEXT, account SORTED_TEXT, key_id SORTED_TEXT, model SORTED_TEXT,
    requests BIGINT, input BIGINT, cache_read BIGINT, cache_write BIGINT, output BIGINT,
    cost BIGINT, provider_cost BIGINT, uncovered BIGINT,
    PRIMARY KEY (grain, account, day, key_id, model)
) WITHOUT ROWID
