------------------------------ MODULE MovesModel ------------------------------
(* What TLC needs to check Moves, as DeliveryModel has it for Delivery. *)
EXTENDS Moves, DeliveryModel

\* A request that was given up before its record has left no mark.
RequestView(r) == IF r.step = "over" /\ r.outcome = "none" THEN <<>> ELSE <<r>>

MovesView == <<View, [i \in DOMAIN requests |-> RequestView(requests[i])], path>>

\* For the configurations that would be too large otherwise: the log is written and fetched before
\* all else, so every span comes from recovery.
LogFirst ==
    IF durable < MaxIndex THEN logVars' # logVars
    ELSE (\E p \in Players : fetcher[p].at < MaxIndex) => fetcher' # fetcher

\* Likewise: the player that is asked leaves delivery to the other.
AskedOnlyMoves == \A p \in Asked, t \in Targets : feed[p][t].connection = "none"

RequestWitnesses(i, r, t) ==
    LET landed == r.wire = "move" /\ requests'[i].wire # "move"
        applied == landed /\ path' # path
        last == path[t] # <<>> /\ Last(path[t]) = i
        back == r.to.index < r.from.index
        delivered == last /\ path' = path /\ store'[t].pos.index > store[t].pos.index
        others == Players \ {r.player}
        stranded == last /\ base' > base /\ base' > store[t].pos.index
    IN  /\ Witness(r.kind, applied)
        /\ Witness("seek forwards", applied /\ r.kind = "seek" /\ r.to.index > r.from.index)
        /\ Witness("seek back", applied /\ r.kind = "seek" /\ back)
        /\ Witness("move from off the log", applied /\ ~IsOn(Entries, r.from))
        /\ Witness("move refused", landed /\ ~applied)
        /\ Witness("move refused at its own end", landed /\ ~applied /\ store[t].pos = r.to)
        /\ Witness("late move", applied /\ r.step = "over" /\ IsOpen(r.player, t))
        /\ Witness("moves land out of order", applied /\ path[t] # <<>> /\ Last(path[t]) > i)
        /\ Witness("move under another's spans", applied /\ \E q \in others : feed[q][t].inbox # <<>>)
        /\ Witness("late commit after a move", delivered /\ late[t] # <<>> /\ late'[t] = <<>>)
        /\ Witness("delivered after a " \o r.kind, delivered)
        /\ Witness("probe finds a move back", last /\ faults' = faults /\ requests' = requests /\ \E q \in others :
                       /\ IsOpen(q, t) /\ feed'[q][t].connection = "none" /\ feed[q][t].answers = <<>>
                       /\ store[t].pos.index < feed[q][t].queue.stored.index)
        /\ Witness("skip not allowed", r.kind = "skip" /\ r.step = "plan" /\ ~Allowed(r))
        /\ Witness("hold set for a move", r.step = "hold" /\ requests'[i].step = "send" /\ hold'[t] < hold[t])
        /\ Witness("base passed from", r.step = "plan" /\ r.from.index < base /\ OnLog(store[t].pos))
        /\ Witness("base passed to", r.step = "hold" /\ r.to.index < base)
        /\ Witness("trimmed past a " \o r.kind \o " that was " \o r.outcome, stranded)

MovesWitnesses ==
    /\ Witnesses
    /\ \A i \in DOMAIN requests : RequestWitnesses(i, requests[i], requests[i].target)
    /\ Witness("rejection", \E p \in Players, t \in Targets : feed[p][t].answers # <<>> /\ Head(feed[p][t].answers).rejected)
=============================================================================
