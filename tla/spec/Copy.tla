-------------------------------- MODULE Copy --------------------------------
(* A table with a key is copied in chunks while its changes go on streaming.                      *)
(*                                                                                                *)
(* Each change is a transaction of its own, and may commit before an earlier change to its row is *)
(* visible. That allows more than row locks do, and so includes every transaction of several      *)
(* changes: those are streamed one after the other, and become visible together.                  *)
(*                                                                                                *)
(* Stores apply an entry in the step that appends it. Delivery shows that they get the log once   *)
(* and in order, and a crash that loses unsynced entries is the same as one before those entries. *)
EXTENDS Integers, Sequences, FiniteSets, Witness

CONSTANTS MaxKey,
          FirstKeys,      \* the sets of keys that the table may have at first
          Kinds,          \* of the changes that the source makes
          PartialColumns, \* the sets of columns that a partial put may have
          MaxChanges,
          ChunkKeys,      \* the width of a range
          InFlight,       \* how many ranges may be read and not yet appended
          PruneLag,       \* the window is pruned by the snapshot of the chunk that was appended so many before
          Fallback,       \* whether simple gets a FallbackCopy, whose table is never stale
          MaxAgain, MaxStops, Omit

VARIABLES first,    \* the source's table before any change
          history,  \* its changes, in the order of their commits. A change's id is its place here
          visible,  \* the ids that the latest snapshot saw
          streamed, \* the stream's place
          progress, \* copyState, in memory
          stored,   \* the same, in the log
          worker,   \* tableCopy
          store,    \* one that stages a copy
          simple,   \* one that sees a copy as a truncate and puts. Until a partial put comes, it need not merge
          stops
sourceVars == <<first, history, visible>>
vars == <<sourceVars, streamed, progress, stored, worker, store, simple, stops>>

Has(rule) == rule \notin Omit
Max(set) == CHOOSE n \in set : \A m \in set : m <= n
Keys == 1..MaxKey

\* A value is the id of the change that wrote it, and 0 is a value that is left out.
Columns == 1..2
Row(id, columns) == <<IF 1 \in columns THEN id ELSE 0, IF 2 \in columns THEN id ELSE 0>>
None == Row(0, {})
Merge(row, partial) == <<IF partial[1] = 0 THEN row[1] ELSE partial[1], IF partial[2] = 0 THEN row[2] ELSE partial[2]>>
NoRows == [k \in Keys |-> None]
OldRows == [k \in Keys |-> Row(-100, Columns)]

-----------------------------------------------------------------------------
(* The source. A change takes the row of the key "from" and leaves it at "to". Either is 0 if *)
(* there is no such key.                                                                      *)

Change(kind, from, to, row) == [kind |-> kind, from |-> from, to |-> to, row |-> row]
IsPartial(c) == c.kind \in {"partial put", "partial move"}
Touched(c) == IF c.kind = "truncate" THEN Keys ELSE {c.from, c.to} \ {0}

\* A partial put does nothing if its row is missing.
Applied(table, c) ==
    IF IsPartial(c) /\ table[c.from] = None THEN table
    ELSE [k \in Keys |-> IF k = c.to THEN (IF IsPartial(c) THEN Merge(table[c.from], c.row) ELSE c.row)
                         ELSE IF k \in Touched(c) THEN None ELSE table[k]]

TableAt(id) == IF id = 0 THEN first ELSE history[id].table
RowIn(sees, k) == TableAt(Max({0} \cup {id \in sees : k \in Touched(history[id])}))[k]

Changes(table, id) ==
    LET used == {k \in Keys : table[k] # None}
        whole == Row(id, Columns)
        partials == {Row(id, columns) : columns \in PartialColumns}
    IN  {Change("put", 0, k, whole) : k \in Keys}
        \cup {Change("delete", k, 0, None) : k \in used}
        \cup {Change("partial put", k, k, row) : k \in used, row \in partials}
        \cup {Change("move", from, to, whole) : from \in used, to \in Keys \ used}
        \cup {Change("partial move", from, to, row) : from \in used, to \in Keys \ used, row \in partials}
        \cup {Change("truncate", 0, 0, None)}

Commit ==
    /\ Len(history) < MaxChanges
    /\ LET table == TableAt(Len(history)) IN
       \E c \in Changes(table, Len(history) + 1) :
           c.kind \in Kinds /\ history' = Append(history, c @@ [table |-> Applied(table, c)])
    /\ UNCHANGED <<first, visible, streamed, progress, stored, worker, store, simple, stops>>

\* Only a snapshot can tell when a commit became visible, so that happens as one is taken. Commits become
\* visible in any order, before or after they are streamed, but a row's lock keeps its own changes in order.
Snapshots ==
    {sees \in {visible \cup more : more \in SUBSET (DOMAIN history \ visible)} :
        \A id \in sees : \A earlier \in (1..id) \ sees : Touched(history[earlier]) \cap Touched(history[id]) = {}}

-----------------------------------------------------------------------------
(* The stores. The staged rows are a bolt bucket or a PostgreSQL table. The two differ only in *)
(* that the table takes a key twice while it has no index, which "duplicate" records.          *)

Staged(s, rows) == IF Has("staging") THEN [s EXCEPT !.staged = rows] ELSE [s EXCEPT !.staged = rows, !.shown = rows]

StoreBegin(s) == [s EXCEPT !.staged = NoRows, !.indexed = FALSE]
StoreEnd(s) == [s EXCEPT !.shown = s.staged, !.staged = NoRows, !.indexed = FALSE]

\* Rows is None for each key that the chunk does not put.
Overwritten(table, rows) == [k \in Keys |-> IF rows[k] = None THEN table[k] ELSE rows[k]]
StoreRows(s, rows) ==
    [Staged(s, Overwritten(s.staged, rows)) EXCEPT
        !.duplicate = @ \/ (~s.indexed /\ \E k \in Keys : rows[k] # None /\ s.staged[k] # None)]

StoreChangeInCopy(s, c) ==
    [Staged(s, Applied(s.staged, c)) EXCEPT !.indexed = @ \/ (c.kind # "truncate" /\ Has("index at a change"))]

\* Only a change that is marked as coming during a copy may find its row missing.
Changed(s, c, marked) ==
    [s EXCEPT !.shown = Applied(@, c), !.rejected = @ \/ (~marked /\ IsPartial(c) /\ s.shown[c.from] = None)]

-----------------------------------------------------------------------------
(* The window. Ids of 0 stand for no change, which every snapshot sees. *)

NoChanges == [resetBy |-> 0, wasMove |-> FALSE, latest |-> 0, overlay |-> None]
EmptyWindow == [k \in Keys |-> NoChanges]
Sees(sees, id) == id = 0 \/ id \in sees

\* window.record. It knows nothing of truncates.
Recorded(window, c, id) ==
    [k \in Keys |->
        IF k \notin {c.from, c.to} \/ (k # c.to /\ c.to # 0 /\ ~Has("old key of a move")) THEN window[k]
        ELSE IF c.kind = "partial put"
        THEN [window[k] EXCEPT !.latest = id, !.overlay = IF Has("merging overlays") THEN Merge(@, c.row) ELSE c.row]
        ELSE [resetBy |-> id, wasMove |-> IsPartial(c) /\ k = c.to, latest |-> id, overlay |-> None]]

\* window.latest
Latest(window, sees, k) ==
    LET row == RowIn(sees, k)
        c == window[k]
    IN  IF row = None \/ Sees(sees, c.latest) THEN row
        ELSE IF ~Sees(sees, c.resetBy) /\ Has("stream wins") THEN None
        ELSE IF Has("overlay") THEN Merge(row, c.overlay) ELSE row

MovedSince(window, sees, k) == window[k].wasMove /\ ~Sees(sees, window[k].resetBy)
Pruned(window, sees) == [k \in Keys |-> IF Sees(sees, window[k].latest) THEN NoChanges ELSE window[k]]

-----------------------------------------------------------------------------
(* The copy. *)

\* The last range has no upper bound, so After = MaxKey stands for copyState.Read.
Progress(stage) == [stage |-> stage, after |-> 0, again |-> {}]
IsRead(p) == p.after = MaxKey
IsQueued == progress.stage \in {"queued", "queued again"}

Unread == [keys |-> {}, sees |-> {}]
NoChunks == [i \in 1..InFlight |-> Unread]

\* Awaited has the ids that must become visible before a chunk is read. Chunks are in the order of their ranges.
\* Appended has the snapshots that are yet to prune the window.
NoWorker == [running |-> FALSE, awaited |-> {}, window |-> EmptyWindow, chunks |-> NoChunks, appended |-> <<>>]
Stopped == IF Has("stopped worker") THEN NoWorker ELSE [worker EXCEPT !.running = FALSE]

Init ==
    /\ \E keys \in FirstKeys : first = [k \in Keys |-> IF k \in keys THEN Row(-k, Columns) ELSE None]
    /\ history = <<>> /\ visible = {} /\ streamed = 0
    /\ progress = Progress("queued") /\ stored = progress /\ worker = NoWorker
    /\ store = [shown |-> OldRows, staged |-> NoRows, indexed |-> FALSE, duplicate |-> FALSE, rejected |-> FALSE]
    /\ simple = [shown |-> IF Fallback THEN first ELSE OldRows, rejected |-> FALSE]
    /\ stops = 0

\* Progress is stored with the entry that makes it. Without the rule, StoreLate does that.
SetProgress(p, rule) == progress' = p /\ stored' = IF Has(rule) \/ p.stage # progress.stage THEN p ELSE stored
StoreLate == stored # progress /\ stored' = progress /\ UNCHANGED <<sourceVars, streamed, progress, worker, store, simple, stops>>

\* The window starts empty, so the worker's snapshots must see all that has been streamed.
Start ==
    /\ ~worker.running /\ progress.stage # "live"
    /\ LET waits == Has(IF IsQueued THEN "wait at a start" ELSE "wait at a restart")
       IN  /\ worker' = [NoWorker EXCEPT !.running = TRUE, !.awaited = IF waits THEN (1..streamed) \ visible ELSE {}]
           /\ IF IsQueued
              THEN /\ progress' = Progress("begun") /\ stored' = progress'
                   /\ store' = StoreBegin(store)
                   /\ simple' = IF Has("truncate at the beginning") THEN [simple EXCEPT !.shown = NoRows] ELSE simple
              ELSE UNCHANGED <<progress, stored, store, simple>>
    /\ UNCHANGED <<sourceVars, streamed, stops>>

\* A partial move leaves its new key empty in a store that lacks the old one.
MustReadAgain(c) ==
    /\ c.kind = "partial move"
    /\ \/ ~IsRead(progress) /\ Has("reading again")
       \/ c.from \in progress.again /\ Has("following a second move")

\* Too many keys to read again make the copy start over. So do a migration and an operator, in the same way.
AddDuringCopy(c, id) ==
    LET again == IF MustReadAgain(c) THEN progress.again \cup {c.to} ELSE progress.again
        startsOver == Cardinality(again) > MaxAgain
    IN  /\ store' = StoreChangeInCopy(store, c)
        /\ IF again = progress.again THEN UNCHANGED <<progress, stored>>
           ELSE SetProgress(IF startsOver THEN Progress("queued again") ELSE [progress EXCEPT !.again = again], "keys with their move")
        /\ worker' = IF ~worker.running THEN worker
                     ELSE IF startsOver \/ (c.kind = "truncate" /\ Has("restart at a truncate")) THEN Stopped
                     ELSE [worker EXCEPT !.window = Recorded(@, c, id)]

\* The changes of a table whose copy is queued are left out, unless that is a FallbackCopy. If such a copy has started
\* over, its receiver still lacks rows, so the changes must stay marked.
IsMarked == progress.stage = "begun" \/ (progress.stage = "queued again" /\ Has("marking between copies"))

Stream ==
    /\ streamed < Len(history) /\ streamed' = streamed + 1
    /\ LET c == history[streamed + 1] IN
       /\ CASE IsQueued -> UNCHANGED <<progress, stored, worker, store>>
            [] progress.stage = "begun" -> AddDuringCopy(c, streamed + 1)
            [] progress.stage = "live" -> store' = Changed(store, c, FALSE) /\ UNCHANGED <<progress, stored, worker>>
       /\ simple' = IF IsQueued /\ ~Fallback THEN simple ELSE Changed(simple, c, IsMarked)
    /\ UNCHANGED <<sourceVars, stops>>

\* Ranges are read side by side, in any order. After them, some of the keys to read again make one chunk at a time.
KeysOfChunk(i) ==
    IF ~IsRead(progress) THEN {{k \in Keys : k - progress.after \in ((i - 1) * ChunkKeys + 1)..(i * ChunkKeys)}}
    ELSE IF i = 1 THEN SUBSET progress.again ELSE {}

Read(sees) ==
    /\ worker.running /\ worker.awaited \subseteq sees /\ visible' = sees
    /\ \E i \in 1..InFlight : \E keys \in KeysOfChunk(i) \ {{}} :
           /\ worker.chunks[i] = Unread
           /\ worker' = [worker EXCEPT !.awaited = {}, !.chunks[i] = [keys |-> keys, sees |-> sees]]
    /\ UNCHANGED <<first, history, streamed, progress, stored, store, simple, stops>>

NextChunk == worker.chunks[1]

\* The real fence is taken after the snapshot, and so is no earlier than this one.
IsPastFence == NextChunk # Unread /\ (Has("fence") => \A id \in NextChunk.sees : id <= streamed)

AddRows(keys) ==
    LET rows == [k \in Keys |-> IF k \in keys THEN Latest(worker.window, NextChunk.sees, k) ELSE None] IN
    store' = StoreRows(store, rows) /\ simple' = [simple EXCEPT !.shown = Overwritten(@, rows)]

AppendRange ==
    /\ IsPastFence /\ ~IsRead(progress)
    /\ AddRows(NextChunk.keys)
    /\ SetProgress([progress EXCEPT !.after = Max(NextChunk.keys)], "progress with its rows")
    /\ LET appended == Append(worker.appended, NextChunk.sees)
           prunes == Len(appended) > (IF Has("pruning late") THEN PruneLag ELSE 0)
       IN  worker' = [worker EXCEPT !.chunks = Append(Tail(@), Unread),
                                    !.window = IF prunes THEN Pruned(@, Head(appended)) ELSE @,
                                    !.appended = IF IsRead(progress') THEN <<>> ELSE IF prunes THEN Tail(appended) ELSE appended]
    /\ UNCHANGED <<sourceVars, streamed, stops>>

\* A chunk stops short of its range, and the chunks after it are dropped. With a Stop after it, this is also a crash
\* between two entries of one chunk.
AppendShort ==
    /\ IsPastFence /\ ~IsRead(progress)
    /\ \E last \in NextChunk.keys \ {Max(NextChunk.keys)} :
           /\ RowIn(NextChunk.sees, last) # None
           /\ AddRows({k \in NextChunk.keys : k <= last})
           /\ SetProgress([progress EXCEPT !.after = last], "progress with its rows")
    /\ worker' = [worker EXCEPT !.chunks = NoChunks, !.appended = <<>>]
    /\ UNCHANGED <<sourceVars, streamed, stops>>

AppendAgain ==
    /\ IsPastFence /\ IsRead(progress)
    /\ AddRows(NextChunk.keys)
    /\ LET done == {k \in NextChunk.keys : Has("keeping a moved key") => ~MovedSince(worker.window, NextChunk.sees, k)} IN
       SetProgress([progress EXCEPT !.again = @ \ done], "progress with its rows")
    /\ worker' = [worker EXCEPT !.chunks = NoChunks, !.window = Pruned(@, NextChunk.sees)]
    /\ UNCHANGED <<sourceVars, streamed, stops>>

End ==
    /\ worker.running /\ IsRead(progress) /\ progress.again = {}
    /\ progress' = Progress("live") /\ stored' = progress' /\ worker' = NoWorker /\ store' = StoreEnd(store)
    /\ UNCHANGED <<sourceVars, streamed, simple, stops>>

\* A crash, a failed query and a full window all leave the stored progress and nothing else.
Stop ==
    /\ stops < MaxStops /\ stops' = stops + 1
    /\ worker.running /\ worker' = Stopped /\ progress' = stored
    /\ UNCHANGED <<sourceVars, streamed, stored, store, simple>>

DaemonStep == Start \/ Stream \/ AppendRange \/ AppendShort \/ AppendAgain \/ End

Next == Commit \/ DaemonStep \/ StoreLate \/ Stop \/ \E sees \in Snapshots : Read(sees)

\* Every commit becomes visible in the end.
Spec == Init /\ [][Next]_vars /\ WF_vars(DaemonStep) /\ SF_vars(Read(DOMAIN history))

-----------------------------------------------------------------------------

IsLive == progress.stage = "live"

OldRowsUntilEnd == ~IsLive => store.shown = OldRows
EqualsSource == IsLive => store.shown = TableAt(streamed)
SimpleEqualsSource == IsLive => simple.shown = TableAt(streamed)
NoMissingRow == ~store.rejected /\ ~simple.rejected
NoDuplicateKey == ~store.duplicate

\* This is why the others hold: a staged row is never stale, and one that is missing will still be read.
StagedIsCurrent ==
    progress.stage = "begun" =>
        \A k \in Keys : \/ store.staged[k] = TableAt(streamed)[k]
                        \/ store.staged[k] = None /\ (k > progress.after \/ k \in progress.again)

CopyEnds == <>IsLive

Witnesses ==
    LET sees == NextChunk.sees
        window == worker.window
        appends == NextChunk # Unread /\ worker'.running /\ worker'.chunks[1] # NextChunk
        read == {k \in NextChunk.keys : RowIn(sees, k) # None}
        streams(kind) == streamed' > streamed /\ progress.stage = "begun" /\ history[streamed'].kind = kind
    IN  /\ Witness("visible out of order", \E id \in visible : id > 1 /\ id - 1 \notin visible)
        /\ Witness("chunk waits for the stream", NextChunk # Unread /\ ~IsPastFence)
        /\ Witness("snapshots out of order", \E i \in 2..InFlight : worker.chunks[i] # Unread /\ ~(sees \subseteq worker.chunks[i].sees))
        /\ Witness("restart waits", progress.after > 0 /\ worker.awaited # {})
        /\ Witness("row left out", appends /\ \E k \in read : Latest(window, sees, k) = None)
        /\ Witness("row overlaid", appends /\ \E k \in read : Latest(window, sees, k) \notin {None, RowIn(sees, k)})
        /\ Witness("row upserted", appends /\ \E k \in read : store.staged[k] # None /\ Latest(window, sees, k) # None)
        /\ Witness("short chunk", appends /\ ~IsRead(progress) /\ progress'.after < Max(NextChunk.keys))
        /\ Witness("pruned between ranges", appends /\ ~IsRead(progress') /\ worker'.window # window)
        /\ Witness("row read again", appends /\ IsRead(progress) /\ store'.staged # store.staged)
        /\ Witness("key kept to read again", appends /\ IsRead(progress) /\ NextChunk.keys \cap progress'.again # {})
        /\ Witness("second move", streams("partial move") /\ IsRead(progress) /\ progress'.again \ progress.again # {})
        /\ Witness("started over", streams("partial move") /\ progress'.stage = "queued again")
        /\ Witness("truncate under a chunk", streams("truncate") /\ NextChunk # Unread)
        /\ Witness("merge after the end", IsLive /\ streamed' > streamed /\ IsPartial(history[streamed']))
        /\ Witness("merge between copies", Fallback /\ IsQueued /\ streamed' > streamed
                                           /\ IsPartial(history[streamed']) /\ simple.shown[history[streamed'].from] = None)
=============================================================================
