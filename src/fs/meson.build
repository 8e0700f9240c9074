# The rooms, lowest first. Each is built with ROOM_<NAME> defined, which lets it change what it owns.
rooms = {
  'core': [
    'announce.c',
    'core.c',
    'errors.c',
    'flight.c',
    'job.c',
    'process.c',
    'server.c',
    'timer.c',
    'wait.c',
  ],
  'tree': [
    'entry.c',
    'hold.c',
    'node.c',
    'origin.c',
    'path_lock.c',
    'persist.c',
    'remembered_traits.c',
    'special_names.c',
    'symlink_format.c',
    'tree.c',
    'trim.c',
  ],
  'kernel': [
    'invalidation.c',
    'kernel.c',
    'lifetime.c',
    'open.c',
    'pages.c',
  ],
  'coherence': [
    'case.c',
    'confirm.c',
    'ids.c',
    'inquiry.c',
    'links.c',
    'merge.c',
    'trust.c',
    'verify.c',
    'version.c',
    'watch.c',
  ],
  'read': [
    'backlog.c',
    'block_runs.c',
    'buffer.c',
    'fetch.c',
    'gather.c',
    'hold.c',
    'readahead.c',
    'uncached.c',
  ],
  'upload': [
    'batches.c',
    'commit.c',
    'compare.c',
    'copy.c',
    'divert.c',
    'examine.c',
    'extents.c',
    'overlay.c',
    'pusher.c',
    'send.c',
    'sent.c',
    'stage.c',
    'through.c',
    'uploader.c',
  ],
  'names': [
    'direct.c',
    'mutation.c',
    'rename.c',
  ],
  'writeback': [
    'change.c',
    'conflict.c',
    'conflict_list.c',
    'conflict_review.c',
    'discard.c',
    'file.c',
    'forecast.c',
    'names.c',
    'order.c',
    'progress.c',
    'record.c',
    'refusal.c',
    'replay.c',
    'run.c',
    'wait.c',
  ],
  'locks': [
    'calls.c',
    'closes.c',
    'keeper.c',
    'server.c',
    'table.c',
  ],
  'watchers': [
    'queue.c',
    'sweep.c',
  ],
  'prefetch': [
    'files.c',
    'listings.c',
    'related.c',
    'walk.c',
  ],
  'admin': [
    'check.c',
    'check_reading.c',
    'check_writing.c',
    'commands.c',
    'pin.c',
    'pin_audit.c',
    'pin_moves.c',
    'salvage.c',
    'space.c',
    'status.c',
    'traversal.c',
    'warm.c',
  ],
}

fs_needs = [cache, journal, config]
fs_objects = []
foreach room, names : rooms
  sources = []
  foreach name : names
    sources += room / name
  endforeach
  fs_objects += static_library(
    'fs-' + room,
    sources,
    include_directories: '.',
    c_args: '-DROOM_' + room.to_upper(),
    dependencies: fs_needs,
  )
endforeach

fs_lib = static_library(
  'fs',
  'events.c',
  'fs.c',
  'housekeeping.c',
  'locking.c',
  'lookup.c',
  'mutate.c',
  'namespace.c',
  'open.c',
  'resolve.c',
  'symlink.c',
  'write.c',
  link_whole: fs_objects,
  dependencies: fs_needs,
)
fs = declare_dependency(link_with: fs_lib, dependencies: fs_needs + [remote])
# For tests that bring a remote layer of their own.
fs_policy = declare_dependency(link_with: fs_lib, dependencies: fs_needs)
