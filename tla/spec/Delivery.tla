------------------------------- MODULE Delivery -------------------------------
(* Players carry the log to the targets' stores, while faults strike. *)
EXTENDS Log, TargetQueue

CONSTANTS Players, Targets,
          Stalling,  \* players and targets that may stop at any moment, for ever
          Rejects,   \* the indexes of the entries that stores reject
          Faults, MaxFaults

VARIABLES fetcher,   \* by player
          feed,      \* by player and target: the queue and its connection
          store,     \* by target
          late,      \* by target: spans of an ended connection that it may yet commit
          faults,    \* how many have struck
          restored   \* the targets that came from a backup, and "log" if that did
faultVars == <<faults, restored>>
vars == <<logVars, fetcher, feed, store, late, faultVars>>

NoReader == Range(0, Empty, 0)

\* The inbox holds the latest spans sent, so their numbers end at the queue's.
NewFeed(start) ==
    [queue |-> NewQueue(start), checked |-> FALSE, connection |-> "none",
     read |-> Empty, reader |-> NoReader, inbox |-> <<>>, answers |-> <<>>]

Init ==
    /\ LogInit
    /\ fetcher = [p \in Players |-> [timeline |-> 1, at |-> 0]]
    /\ feed = [p \in Players |-> [t \in Targets |-> NewFeed(Empty)]]
    /\ store = [t \in Targets |-> EmptyStore]
    /\ late = [t \in Targets |-> <<>>]
    /\ faults = 0 /\ restored = {}

IsOpen(p, t) == feed[p][t].connection = "open"

Closed(f) ==
    [f EXCEPT !.queue = IF f.connection = "open" THEN Suspend(@) ELSE @, !.connection = "none",
              !.read = Empty, !.reader = NoReader, !.inbox = <<>>, !.answers = <<>>]

Abandoned(p, t) == IF feed[p][t].inbox = <<>> THEN late[t] ELSE feed[p][t].inbox

Set(p, t, f) ==
    /\ feed' = [feed EXCEPT ![p][t] = f]
    /\ UNCHANGED <<logVars, fetcher, store, late>>

Close(p, t, f) ==
    /\ feed' = [feed EXCEPT ![p][t] = Closed(f)]
    /\ late' = [late EXCEPT ![t] = Abandoned(p, t)]
    /\ UNCHANGED <<logVars, fetcher, store>>

-----------------------------------------------------------------------------
(* A run and its fetcher. A run may outlive the log that it began with. *)

NewRun(p) ==
    /\ fetcher' = [fetcher EXCEPT ![p] = [timeline |-> Timeline, at |-> End]]
    /\ feed' = [feed EXCEPT ![p] = [t \in Targets |-> NewFeed(At(Entries, End))]]
    /\ late' = [t \in Targets |-> Abandoned(p, t)]
    /\ UNCHANGED <<logVars, store>>

CanFetch(p) == fetcher[p].timeline = Timeline /\ fetcher[p].at >= base

EndRun(p) == ~CanFetch(p) /\ NewRun(p)

Fetch(p, to, crowded) ==
    /\ CanFetch(p) /\ to \in (fetcher[p].at + 1)..End
    /\ fetcher' = [fetcher EXCEPT ![p].at = to]
    /\ feed' = [feed EXCEPT ![p] = [t \in Targets |->
          LET f == feed[p][t]
              s == Span(f.queue.head, At(Entries, to), Part(Entries, t, fetcher[p].at, to))
          IN  IF s.entries = <<>> THEN f ELSE [f EXCEPT !.queue = Push(@, s, crowded)]]]
    /\ UNCHANGED <<logVars, store, late>>

Mark(p, t) ==
    LET f == feed[p][t]
        to == At(history[fetcher[p].timeline], fetcher[p].at)
    IN  /\ Has("progress markers") /\ f.queue.head.index < fetcher[p].at
        /\ Set(p, t, [f EXCEPT !.queue = Push(@, Span(f.queue.head, to, <<>>), FALSE)])

\* A player keeps sending its hold, wherever another has put it. Only a change counts as a step.
MoveHold(p, t) ==
    LET f == feed[p][t]
    IN  /\ Trims /\ t \in Holding /\ f.checked
        /\ SetHold(t, f.queue.stored) /\ hold' # hold
        /\ UNCHANGED <<fetcher, feed, store, late>>

-----------------------------------------------------------------------------
(* A connection. *)

ReadPosition(p, t) ==
    /\ feed[p][t].connection = "none"
    /\ Set(p, t, [feed[p][t] EXCEPT !.connection = "checking", !.read = store[t].pos])

Connect(p, t) ==
    LET f == feed[p][t] IN
    /\ f.connection = "checking"
    /\ IF OnLog(f.read)
       THEN Set(p, t, [f EXCEPT !.connection = "open", !.read = Empty, !.checked = TRUE,
                                !.queue = Resume(@, f.read)])
       ELSE Close(p, t, [f EXCEPT !.checked = FALSE])

BeginRecovery(p, t) ==
    LET f == feed[p][t] IN
    /\ Fetching(f.queue) /\ f.reader = NoReader
    /\ Set(p, t, [f EXCEPT !.reader = f.queue.missing])

\* The queue may have given up the range while the read was under way. The term tells.
Recover(p, t, to) ==
    LET f == feed[p][t]
        r == f.reader
    IN  /\ to \in (r.after.index + 1)..r.to
        /\ Wants(f.queue, r.term) => WantsRecovered(f.queue)
        /\ IF OnLog(r.after) /\ r.to <= End
           THEN LET s == Read(Entries, t, r.after, to)
                    q == PushRecovered(f.queue, r.term, s)
                IN  Set(p, t, [f EXCEPT !.queue = q,
                                        !.reader = IF Wants(q, r.term) THEN [r EXCEPT !.after = s.to] ELSE NoReader])
           ELSE Close(p, t, f)

Send(p, t) ==
    /\ Ready(feed[p][t].queue)
    /\ LET q == SendNext(feed[p][t].queue)
       IN  Set(p, t, [feed[p][t] EXCEPT !.queue = q, !.inbox = Append(@, Last(q.flights))])

\* A store takes all that comes before the first entry that it rejects.
Offered(t, spans) ==
    LET s == Gather(spans, store[t].pos)
        bad == SelectSeq(s.entries, LAMBDA e : e.index \in Rejects)
        good == SelectSeq(s.entries, LAMBDA e : e.index < bad[1].index)
        taken == IF bad = <<>> THEN s ELSE Span(s.from, Last(<<s.from>> \o good), good)
    IN  [store |-> Applied(store[t], taken), rejected |-> bad # <<>>]

\* The first n spans have arrived. Committer.tla shows that their commit amounts to one step.
Commit(p, t, n) ==
    LET f == feed[p][t]
        after == Offered(t, Take(f.inbox, n))
        answer == [number |-> f.queue.number - Len(f.inbox) + n, pos |-> after.store.pos, rejected |-> after.rejected]
    IN  /\ n \in 1..Len(f.inbox)
        /\ store' = [store EXCEPT ![t] = after.store]
        /\ feed' = [feed EXCEPT ![p][t].inbox = Drop(@, n), ![p][t].answers = Append(@, answer)]
        /\ UNCHANGED <<logVars, fetcher, late>>

CommitLate(t, n) ==
    /\ n \in 1..Len(late[t])
    /\ store' = [store EXCEPT ![t] = Offered(t, Take(late[t], n)).store]
    /\ late' = [late EXCEPT ![t] = <<>>]
    /\ UNCHANGED <<logVars, fetcher, feed>>

TakePosition(p, t, f, number, pos) ==
    IF ~IsOnLog(f.queue, pos) /\ ~OnLog(pos) THEN Close(p, t, [f EXCEPT !.checked = FALSE])
    ELSE IF Ignored(f.queue, number, pos) THEN Close(p, t, f)
    ELSE Set(p, t, [f EXCEPT !.queue = Answer(@, number, pos)])

\* The target halts, which is to say that the player connects and tries again.
TakeRejection(p, t, f, pos) ==
    IF ~IsOnLog(f.queue, pos) /\ ~OnLog(pos) THEN Close(p, t, [f EXCEPT !.checked = FALSE])
    ELSE Close(p, t, [f EXCEPT !.queue = Answer(@, 0, pos)])

Receive(p, t) ==
    LET f == feed[p][t]
        a == Head(f.answers)
    IN  /\ f.answers # <<>>
        /\ IF a.rejected THEN TakeRejection(p, t, f, a.pos)
           ELSE TakePosition(p, t, [f EXCEPT !.answers = Tail(@)], a.number, a.pos)

Probe(p, t) ==
    LET f == feed[p][t]
        pos == store[t].pos
    IN  /\ Has("probes") /\ IsOpen(p, t) /\ pos # f.queue.stored
        /\ IF pos.index < f.queue.stored.index THEN Close(p, t, f) ELSE TakePosition(p, t, f, 0, pos)

-----------------------------------------------------------------------------
(* Faults. *)

Strike(fault, backups) ==
    /\ fault \in Faults /\ faults < MaxFaults
    /\ faults' = faults + 1 /\ restored' = restored \cup backups

CrashPlayer(p) == Strike("player crash", {}) /\ NewRun(p)

LoseConnection(p, t) ==
    Strike("lost connection", {}) /\ feed[p][t].connection # "none" /\ Close(p, t, feed[p][t])

CrashShard(t) ==
    /\ Strike("shard crash", {})
    /\ feed' = [p \in Players |-> [feed[p] EXCEPT ![t] = Closed(@)]]
    /\ late' = [late EXCEPT ![t] = <<>>]
    /\ UNCHANGED <<logVars, fetcher, store>>

LogThatFed(t) == history[Max(store[t].pos.timeline, 1)]

\* Connections stay up, which is the harder case: nothing tells the player.
RestoreShard(t, index) ==
    /\ Strike("shard restore", {t}) /\ index < store[t].pos.index
    /\ store' = [store EXCEPT ![t] = Rewound(@, LogThatFed(t), t, index)]
    /\ UNCHANGED <<logVars, fetcher, feed, late>>

RestartLog(end) == Strike("log restart", {}) /\ Reopen(end) /\ UNCHANGED <<fetcher, feed, store, late>>

RestoreLog(timeline, end, oldBase, oldHold) ==
    /\ Strike("log restore", {"log"})
    /\ OpenBackup(timeline, end, oldBase, oldHold)
    /\ UNCHANGED <<fetcher, feed, store, late>>

Fault ==
    /\ faults < MaxFaults
    /\ \/ \E p \in Players : CrashPlayer(p) \/ \E t \in Targets : LoseConnection(p, t)
       \/ \E t \in Targets : CrashShard(t) \/ \E index \in 0..MaxIndex : RestoreShard(t, index)
       \/ \E end \in durable..Len(Entries) : RestartLog(end)
       \/ \E timeline \in 1..Timeline : \E end \in 0..Len(history[timeline]) :
             LET indexes == IF Trims THEN 0..end ELSE {0}
             IN  \E b \in indexes, h \in [Holding -> indexes] : RestoreLog(timeline, end, b, h)

-----------------------------------------------------------------------------

LogStep ==
    /\ \/ \E targets \in Routes : AppendEntry(targets)
       \/ \E index \in (base + 1)..Len(Entries) : Sync(index) \/ Trim(index)
    /\ UNCHANGED <<fetcher, feed, store, late, faultVars>>

RunStep(p) ==
    /\ \/ EndRun(p)
       \/ \E to \in (fetcher[p].at + 1)..End, crowded \in {FALSE, "crowding" \in Faults} : Fetch(p, to, crowded)
    /\ UNCHANGED faultVars

FeedStep(p, t) ==
    /\ \/ ReadPosition(p, t) \/ Connect(p, t) \/ Send(p, t) \/ Receive(p, t) \/ Probe(p, t)
       \/ Mark(p, t) \/ MoveHold(p, t) \/ BeginRecovery(p, t)
       \/ \E to \in 1..feed[p][t].reader.to : Recover(p, t, to)
       \/ \E n \in 1..Len(feed[p][t].inbox) : Commit(p, t, n)
    /\ UNCHANGED faultVars

LateStep(t) == \E n \in 1..Len(late[t]) : CommitLate(t, n) /\ UNCHANGED faultVars

Next ==
    \/ LogStep
    \/ \E p \in Players : RunStep(p) \/ \E t \in Targets : FeedStep(p, t)
    \/ \E t \in Targets : LateStep(t)
    \/ Fault

\* Nothing obliges a stalling player or target to take another step. Faults stop at MaxFaults.
Fairness ==
    /\ WF_vars(LogStep)
    /\ \A p \in Players \ Stalling :
          /\ WF_vars(RunStep(p))
          /\ \A t \in Targets \ Stalling : WF_vars(FeedStep(p, t))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Safety. *)

\* A target's effects are its part of the log up to its position, once each and in order.
ExactlyOnce == \A t \in Targets : HasExactly(store[t], LogThatFed(t), t)

\* That log is the present one, unless a backup has replaced it.
NeverAheadOfLog == "log" \notin restored => \A t \in Targets : IsOn(Take(Entries, durable), store[t].pos)

NeverTrimmedPast == \A t \in Holding : restored \cap {t, "log"} = {} => base <= store[t].pos.index

\* What wait, status and retention rely on.
CheckedIsOnLog ==
    \A p \in Players, t \in Targets :
        feed[p][t].checked /\ fetcher[p].timeline = Timeline => IsOn(Entries, feed[p][t].queue.stored)

QueuesAreSound == \A p \in Players, t \in Targets : Bounded(feed[p][t].queue) /\ Consistent(feed[p][t].queue)

\* A hold may lag its store, but not once the players that still run have nothing left to do.
NoHoldLeftBehind ==
    \A t \in Holding \ Stalling :
        hold[t] < store[t].pos.index => ENABLED \E p \in Players \ Stalling : RunStep(p) \/ FeedStep(p, t)

(* Liveness. *)

\* A target halts if it is off the log, or rejects its next entry. The invariants above limit how
\* it can get off the log.
Halts(t) ==
    \/ ~OnLog(store[t].pos)
    \/ LET rest == Part(Entries, t, store[t].pos.index, Len(Entries)) IN rest # <<>> /\ rest[1].index \in Rejects

Arrived == \A t \in Targets \ Stalling : store[t].pos = At(Entries, Len(Entries)) \/ Halts(t)
EveryEntryArrives == <>[]Arrived

\* Only a holding target that has stalled or halted may keep the log full.
AppendsGoOn ==
    <>[] (durable = MaxIndex \/ \E t \in Holding : t \in Stalling \/ Halts(t))
=============================================================================
