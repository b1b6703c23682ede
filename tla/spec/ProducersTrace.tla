--------------------------- MODULE ProducersTrace ---------------------------
(* Follows traces of the Go code, which the tests write to the module Recorded. Each event must *)
(* be a step of Producers that ends in what the code showed. Otherwise TLC reports a deadlock. *)
EXTENDS Producers, Recorded

VARIABLES trace, step

Act(action, a) ==
    CASE action = "Add"            -> Add(a[1])
      [] action = "Open"           -> Open(a[1])
      [] action = "Send"           -> Send(a[1], a[2])
      [] action = "Hear"           -> Hear(a[1])
      [] action = "Superseded"     -> Superseded(a[1])
      [] action = "AppendBatch"    -> AppendBatch
      [] action = "Sync"           -> Sync
      [] action = "Acknowledge"    -> Acknowledge
      [] action = "LoseConnection" -> LoseConnection(a[1])
      [] action = "RestartLog"     -> RestartLog(a[1])

Shows(seen, a) ==
    \A part \in DOMAIN seen :
        CASE part = "log" -> LET all == Transactions(durable)'
                             IN  /\ seen.log.entries = [i \in 1..Len(all) |-> <<all[i].by, all[i].number>>]
                                 /\ seen.log.number = Len(all)
          [] part = "process" -> LET o == process'[a[1]] IN seen.process = <<o.state, o.token, o.acknowledged, o.last>>

Follow(e) ==
    /\ Act(e.action, e.args)
    /\ e.action \notin {"LoseConnection", "RestartLog"} => UNCHANGED <<faults, restored>>
    /\ Shows(e.seen, e.args)

TraceInit == Init /\ trace \in DOMAIN Traces /\ step = 1

TraceNext ==
    IF step > Len(Traces[trace]) THEN UNCHANGED <<vars, trace, step>>
    ELSE Follow(Traces[trace][step]) /\ step' = step + 1 /\ UNCHANGED trace

\* Act could be wrong about what is a step, so TLC checks that too.
IsProducers == [][Next]_vars
=============================================================================
