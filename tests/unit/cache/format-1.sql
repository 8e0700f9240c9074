-- The index of a cache in format 1. Every later release must read it, so this file never changes.
-- Its data: content 4 is pattern(4) of 200,000 bytes without its second block, and content 6 is
-- pattern(6) of 1,000 bytes, 500 bytes into pack 3.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA user_version = 1;
CREATE TABLE meta(next_number, next_turn, chunk_blocks, pack_bytes, grain, probation_bytes,
    main_bytes, pinned_bytes, live_bytes, dead_bytes, ghost_clock, clean);
CREATE TABLE entries(ino INTEGER PRIMARY KEY, parent, key, mtime, size, id, flags, content,
    marks, children, used_at, saved, name, link);
CREATE INDEX entries_by_name ON entries(parent, key);
CREATE TABLE listings(directory INTEGER PRIMARY KEY, state, begun, used);
CREATE INDEX listings_by_use ON listings(used);
CREATE TABLE units(turn INTEGER PRIMARY KEY, file, number, queue, hits, bytes, live, blocks);
CREATE UNIQUE INDEX units_by_file ON units(file, number);
CREATE INDEX units_by_queue ON units(queue);
CREATE INDEX packs_by_waste ON units(bytes - live) WHERE file < 0;
CREATE TABLE packed(content INTEGER PRIMARY KEY, pack, position, size, sum, hits);
CREATE INDEX packed_by_pack ON packed(pack, position);
CREATE TABLE ghosts(content, number, blocks, clock, PRIMARY KEY(content, number)) WITHOUT ROWID;
CREATE INDEX ghosts_by_age ON ghosts(clock);
CREATE TABLE pins(content INTEGER PRIMARY KEY);
CREATE TABLE seals(content INTEGER PRIMARY KEY, size, inode, mtime);
INSERT INTO meta VALUES(7, 6, 2, 131072, 4096, 81920, 69632, 0, 135464, 500, 0, 1);
INSERT INTO entries VALUES
    (1, 0, 3244421341483603138, 17000000000000000, 0, 11, 1, 0, 0, 2, 0, 1, '', NULL),
    (3, 1, 585572168593221059, 17000000000000001, 200000, 12, 0, 4, 0, 0, 0, 2, 'Grösse.bin', NULL),
    (5, 1, 8684211089513344384, 17000000000000002, 1000, 13, 2, 6, 1, 0, 9, 2, 'small', 'there');
INSERT INTO listings VALUES(1, 2, 1, 2);
INSERT INTO units VALUES
    (3, -3, 0, 0, 0, 1500, 1000, x''),
    (4, 4, 0, 1, 1, 65536, 65536, x'3af77493bbb657db00000100'),
    (5, 4, 1, 0, 0, 69632, 68928, x'7b1dbe502dc62f4c0000010033cb93c4bbefa824400d0000');
INSERT INTO packed VALUES(6, -3, 500, 1000, 3059574712008520576, 0);
INSERT INTO pins VALUES(6);
PRAGMA journal_mode = WAL;
