-------------------------------- MODULE Moves --------------------------------
(* An operator has one player skip, seek or reseed a target. No other player is told. *)
EXTENDS Delivery

CONSTANTS Asked,  \* the players that the operator talks to
          Kinds,  \* some of "skip", "seek" and "reseed"
          MaxMoves

VARIABLES requests,  \* in the order of asking
          path       \* by target: the requests that its store has applied, in order. No code sees this
moveVars == <<requests, path>>
allVars == <<vars, moveVars>>

\* The audit record is from, to and outcome, once there is an outcome. The wire holds the move or
\* the store's answer to it.
Request(p, t, kind, index) ==
    [player |-> p, target |-> t, kind |-> kind, index |-> index, step |-> "read",
     from |-> Empty, to |-> Empty, outcome |-> "none", wire |-> "nothing"]

MovesInit == Init /\ requests = <<>> /\ path = [t \in Targets |-> <<>>]

Moving(p, t) == \E i \in DOMAIN requests : requests[i].player = p /\ requests[i].target = t /\ requests[i].step # "over"

Become(i, r) == requests' = [requests EXCEPT ![i] = r] /\ UNCHANGED path

\* A move that was sent stays on its way.
Over(r) == [r EXCEPT !.step = "over", !.wire = IF @ = "move" THEN @ ELSE "nothing"]

-----------------------------------------------------------------------------
(* The steps of a move. *)

\* A player's memory of a rejection may be old, so a skip can be asked at any time.
Indexes(kind) == CASE kind = "skip" -> Rejects [] kind = "seek" -> 0..MaxIndex [] kind = "reseed" -> {0}

\* A position that is not checked moves no hold.
Interrupt(p, t, kind, index) ==
    /\ Len(requests) < MaxMoves /\ ~Moving(p, t) /\ index \in Indexes(kind) /\ index <= End
    /\ requests' = Append(requests, Request(p, t, kind, index))
    /\ Close(p, t, [feed[p][t] EXCEPT !.checked = @ /\ ~Has("stopping the hold")])
    /\ UNCHANGED <<faultVars, path>>

ReadFrom(i) ==
    LET r == requests[i] IN
    /\ r.step = "read"
    /\ Become(i, [r EXCEPT !.step = "plan", !.from = store[r.target].pos])
    /\ UNCHANGED vars

Allowed(r) ==
    /\ r.index \in base..End
    /\ r.kind = "skip" =>
          /\ OnLog(r.from)
          /\ Has("skip check") => Part(Entries, r.target, r.from.index, r.index) = <<At(Entries, r.index)>>

NeedsHold(r) == Has("hold before move") /\ r.target \in Holding /\ (r.index < r.from.index \/ ~OnLog(r.from))

Plan(i) ==
    LET r == requests[i] IN
    /\ r.step = "plan"
    /\ Become(i, IF Allowed(r) THEN [r EXCEPT !.step = IF NeedsHold(r) THEN "hold" ELSE "send", !.to = At(Entries, r.index)]
                 ELSE Over(r))
    /\ UNCHANGED vars

\* The hold goes to the base, since to may be ahead of a store that will refuse the move.
HoldBack(i) ==
    LET r == requests[i] IN
    /\ r.step = "hold"
    /\ SetHold(r.target, IF Has("hold at the base") THEN At(Entries, base) ELSE r.to)
    /\ Become(i, IF OnLog(r.to) THEN [r EXCEPT !.step = "send"] ELSE Over(r))
    /\ UNCHANGED <<fetcher, feed, store, late, faultVars>>

\* The record is written first. A crash between the two is a move that never lands.
SendMove(i) ==
    /\ requests[i].step = "send"
    /\ Become(i, [requests[i] EXCEPT !.step = "wait", !.outcome = "unknown", !.wire = "move"])
    /\ UNCHANGED vars

\* The store compares and sets, and does not judge. It cannot tell whether anyone still waits.
Land(i) ==
    LET r == requests[i]
        t == r.target
        applies == Has("comparison of moves") => store[t].pos = r.from
        done == applies \/ (~Has("refusal of moves") /\ store[t].pos = r.to)
    IN  /\ r.wire = "move"
        /\ requests' = [requests EXCEPT ![i].wire = IF r.step = "over" THEN "nothing" ELSE IF done THEN "done" ELSE "refused"]
        /\ IF applies
           THEN /\ store' = [store EXCEPT ![t] = [pos |-> r.to, effects |-> IF r.kind = "reseed" THEN <<>> ELSE @.effects]]
                /\ path' = [path EXCEPT ![t] = Append(@, i)]
           ELSE UNCHANGED <<store, path>>
        /\ UNCHANGED <<logVars, fetcher, feed, late, faultVars>>

RecordOutcome(i) ==
    LET r == requests[i] IN
    /\ r.wire \in {"done", "refused"}
    /\ Become(i, Over([r EXCEPT !.outcome = r.wire]))
    /\ UNCHANGED vars

LoseAnswer(i) ==
    LET r == requests[i] IN
    /\ Strike("lost answer", {}) /\ r.step = "wait"
    /\ Become(i, IF Has("sending once") THEN Over(r) ELSE [r EXCEPT !.wire = "move"])
    /\ UNCHANGED <<logVars, fetcher, feed, store, late>>

CrashInMove(p) ==
    /\ CrashPlayer(p) /\ \E t \in Targets : Moving(p, t)
    /\ requests' = [i \in DOMAIN requests |-> IF requests[i].player = p THEN Over(requests[i]) ELSE requests[i]]
    /\ UNCHANGED path

-----------------------------------------------------------------------------

\* Where the store stood after the first n moves of its path.
After(t, n) == IF n = 0 THEN Empty ELSE requests[path[t][n]].to

\* Delivery goes on, but a player does not connect to a target that it is moving. No backup of a
\* store is older than its last move.
Beside(Step) ==
    /\ Step /\ UNCHANGED moveVars
    /\ \A t \in Targets :
          /\ \A p \in Asked : Moving(p, t) => feed'[p][t].connection = "none"
          /\ faults' > faults => store'[t].pos.index >= After(t, Len(path[t])).index

MoveStep == \E i \in DOMAIN requests : ReadFrom(i) \/ Plan(i) \/ HoldBack(i) \/ SendMove(i) \/ Land(i) \/ RecordOutcome(i)

MovesNext ==
    \/ Beside(Next)
    \/ \E p \in Asked, t \in Targets, kind \in Kinds, index \in 0..MaxIndex : Interrupt(p, t, kind, index)
    \/ MoveStep
    \/ \E i \in DOMAIN requests : LoseAnswer(i)
    \/ \E p \in Asked : CrashInMove(p)

\* Two players that disagree about a hold may move it to and fro, which must not pass for delivery.
MovesSpec ==
    /\ MovesInit /\ [][MovesNext]_allVars
    /\ WF_allVars(Beside(LogStep)) /\ WF_allVars(MoveStep)
    /\ \A p \in Players \ Stalling :
          /\ WF_allVars(Beside(RunStep(p)))
          /\ \A t \in Targets \ Stalling : WF_allVars(Beside(FeedStep(p, t) /\ UNCHANGED hold))

-----------------------------------------------------------------------------
(* Safety. CheckedIsOnLog, NeverAheadOfLog and EveryEntryArrives hold as Delivery states them. *)

\* Leg n of a path is what was delivered after n moves. It ends where the next move says it began.
LegEnd(t, n) == IF n = Len(path[t]) THEN store[t].pos ELSE requests[path[t][n + 1]].from
LegLog(t, n) == history[Max(LegEnd(t, n).timeline, 1)]

RECURSIVE Along(_, _)
Along(t, n) ==
    LET kept == IF n = 0 \/ requests[path[t][n]].kind = "reseed" THEN <<>> ELSE Along(t, n - 1)
    IN  kept \o Part(LegLog(t, n), t, After(t, n).index, LegEnd(t, n).index)

\* ExactlyOnce, through moves: each leg runs forwards on one log, and the effects are those of the
\* legs since the last reseed. So a target that was trimmed past stays where it is.
ExactlyAlongPath ==
    \A t \in Targets :
        /\ \A n \in 0..Len(path[t]) :
              /\ After(t, n).index <= LegEnd(t, n).index
              /\ IsOn(LegLog(t, n), After(t, n)) /\ IsOn(LegLog(t, n), LegEnd(t, n))
        /\ store[t].effects = Along(t, Len(path[t]))

TimesApplied(i) == Len(SelectSeq(path[requests[i].target], LAMBDA j : j = i))

OncePerRequest == \A i \in DOMAIN requests : TimesApplied(i) <= 1

AuditAgrees ==
    \A i \in DOMAIN requests :
        requests[i].outcome # "unknown" => TimesApplied(i) = IF requests[i].outcome = "done" THEN 1 ELSE 0

SkipPassesOneEntry ==
    \A i \in DOMAIN requests :
        LET r == requests[i] IN
        r.kind = "skip" /\ TimesApplied(i) > 0 =>
            r.to.index \in Rejects /\ Part(history[r.to.timeline], r.target, r.from.index, r.to.index) = <<r.to>>

\* NeverTrimmedPast does not hold through a move back. A player that still believes in the old
\* position puts the hold there: another player, or this one if it connects before the move lands.
Exposed(t) ==
    \E n \in DOMAIN path[t] :
        LET r == requests[path[t][n]]
        IN  r.to.index < r.from.index /\ (Players # {r.player} \/ (r.step = "over" /\ r.outcome = "unknown"))

TrimmedPastOnlyIfExposed ==
    \A t \in Holding : restored \cap {t, "log"} = {} /\ base > store[t].pos.index => Exposed(t)
=============================================================================
