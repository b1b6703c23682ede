---------------------------- MODULE DeliveryTrace ----------------------------
(* Follows traces of the Go code, which the tests write to the module Recorded. Each event must *)
(* be a step of Delivery that ends in what the code showed. Otherwise TLC reports a deadlock.  *)
EXTENDS DeliveryModel, Recorded

VARIABLES trace, step

Pair(pos) == <<pos.index, pos.timeline>>
Pairs(positions) == [i \in 1..Len(positions) |-> Pair(positions[i])]

Act(action, a) ==
    LET OfLog(A) == A /\ UNCHANGED <<fetcher, feed, store, late>> IN
    CASE action = "AppendEntry"    -> OfLog(AppendEntry(a[1]))
      [] action = "Sync"           -> OfLog(Sync(a[1]))
      [] action = "Trim"           -> OfLog(Trim(a[1]))
      [] action = "EndRun"         -> EndRun(a[1])
      [] action = "Fetch"          -> Fetch(a[1], a[2], a[3])
      [] action = "Mark"           -> Mark(a[1], a[2])
      [] action = "MoveHold"       -> MoveHold(a[1], a[2])
      [] action = "ReadPosition"   -> ReadPosition(a[1], a[2])
      [] action = "Connect"        -> Connect(a[1], a[2])
      [] action = "BeginRecovery"  -> BeginRecovery(a[1], a[2])
      [] action = "Recover"        -> Recover(a[1], a[2], a[3])
      [] action = "Send"           -> Send(a[1], a[2])
      [] action = "Commit"         -> Commit(a[1], a[2], a[3])
      [] action = "CommitLate"     -> CommitLate(a[1], a[2])
      [] action = "Receive"        -> Receive(a[1], a[2])
      [] action = "Probe"          -> Probe(a[1], a[2])
      [] action = "CrashPlayer"    -> CrashPlayer(a[1])
      [] action = "LoseConnection" -> LoseConnection(a[1], a[2])
      [] action = "CrashShard"     -> CrashShard(a[1])
      [] action = "RestoreShard"   -> RestoreShard(a[1], a[2])
      [] action = "RestartLog"     -> RestartLog(a[1])
      [] action = "RestoreLog"     -> RestoreLog(a[1], a[2], a[3], a[4])

ShowsQueue(seen) ==
    LET q == feed'[seen.player][seen.target].queue IN
    seen.queue = <<q.state, Pair(q.stored), Pair(q.head), q.stored.index < q.head.index, Ready(q),
                   IF Fetching(q) THEN <<q.missing.term, Pair(q.missing.after), q.missing.to>> ELSE <<>> >>

Shows(seen, a) ==
    LET f == feed'[a[1]][a[2]] IN
    \A part \in DOMAIN seen :
        CASE part = "log"    -> seen.log = [durable |-> durable', base |-> base']
          [] part = "feeds"  -> \A i \in DOMAIN seen.feeds : ShowsQueue(seen.feeds[i])
          [] part = "sent"   -> LET s == Last(f.inbox)
                                IN  seen.sent = <<f.queue.number, Pair(s.from), Pair(s.to), Pairs(s.entries)>>
          [] part = "answer" -> seen.answer = <<Last(f.answers).number, Pair(Last(f.answers).pos), Last(f.answers).rejected>>
          [] part = "store"  -> LET s == store'[seen.store.target]
                                IN  seen.store.pos = Pair(s.pos) /\ seen.store.effects = Pairs(s.effects)

FaultActions == {"CrashPlayer", "LoseConnection", "CrashShard", "RestoreShard", "RestartLog", "RestoreLog"}

Follow(e) ==
    IF e.action = "AtRest" THEN Arrived /\ UNCHANGED vars
    ELSE /\ Act(e.action, e.args)
         /\ e.action \notin FaultActions => UNCHANGED faultVars
         /\ Shows(e.seen, e.args)

TraceInit == Init /\ trace \in DOMAIN Traces /\ step = 1

TraceNext ==
    IF step > Len(Traces[trace]) THEN UNCHANGED <<vars, trace, step>>
    ELSE /\ Follow(Traces[trace][step])
         /\ Witness(Traces[trace][step].action, TRUE)
         /\ step' = step + 1 /\ UNCHANGED trace

\* Act could be wrong about what is a step, so TLC checks that too.
IsDelivery == [][Next]_vars
=============================================================================
