---------------------------- MODULE DeliveryModel ----------------------------
(* What TLC needs to check Delivery: a view that merges equivalent states, and witnesses. *)
EXTENDS Delivery, Witness

\* A term matters only in whether it is the queue's, and a number only in its distance from the
\* last. A range that is no longer being fetched is never looked at again.
FeedView(f) ==
    LET q == f.queue IN
    <<q.state, q.stored, q.sent, q.head, q.catchup, q.live, q.flights,
      IF Fetching(q) THEN <<q.missing.after, q.missing.to, q.fetched>> ELSE <<>>,
      Wants(q, f.reader.term), f.reader.after, f.reader.to,
      [i \in 1..Len(f.answers) |-> <<q.number - f.answers[i].number, f.answers[i].pos, f.answers[i].rejected>>],
      f.checked, f.connection, f.read, f.inbox>>

View == <<logVars, fetcher, [p \in Players, t \in Targets |-> FeedView(feed[p][t])], store, late, faultVars>>

\* Only for configurations without liveness, for which TLC's symmetry is unsound.
AlikePlayers == Permutations(Players)
AlikeTargets == Permutations(Targets)

FeedWitnesses(p, t, f, g) ==
    LET q == f.queue
        arrived == g.connection = "open" /\ Len(g.inbox) < Len(f.inbox)
        verdict == Judge(Head(f.inbox), store[t].pos)
        heard == g.connection = "open" /\ Len(g.answers) < Len(f.answers)
    IN  /\ Witness("fetching completed", q.state = "fetching completed" /\ g.queue.state = "normal")
        /\ Witness("live span kept in recovery", Fetching(q) /\ q.live # <<>>)
        /\ Witness("live span dropped", q.state = "normal" /\ Fetching(g.queue) /\ q.head # g.queue.head)
        /\ Witness("push of an old term", f.reader # NoReader /\ ~Wants(q, f.reader.term)
                                          /\ g.reader = NoReader /\ g.connection = "open")
        /\ Witness("several in flight", Len(q.flights) > 1)
        /\ Witness("marker committed", arrived /\ store'[t].pos # store[t].pos /\ store'[t].effects = store[t].effects)
        /\ Witness("stale span", arrived /\ verdict = "stale")
        /\ Witness("gap", arrived /\ verdict = "gap")
        /\ Witness("foreign span", arrived /\ verdict = "foreign")
        /\ Witness("span cut", arrived /\ verdict = "fits" /\ Head(f.inbox).from # store[t].pos)
        /\ Witness("refusal", heard /\ Refused(q, Head(f.answers).number, Head(f.answers).pos))
        /\ Witness("answer ahead of fetcher", heard /\ g.queue.stored.index > fetcher[p].at)
        /\ Witness("halt past the end", f.connection = "checking" /\ f.read.index > End)
        /\ Witness("halt before the base", f.connection = "checking" /\ f.read.index < base)
        /\ Witness("halt on another timeline", f.connection = "checking" /\ f.read.index \in base..End /\ ~OnLog(f.read))

TargetWitnesses(t) ==
    /\ Witness("late commit", late[t] # <<>> /\ late'[t] = <<>> /\ store'[t] # store[t])
    /\ Witness("shard restored", store'[t].pos.index < store[t].pos.index)
    /\ Witness("fed by two timelines", \E i \in 2..Len(store[t].effects) :
                                           store[t].effects[i].timeline # store[t].effects[1].timeline)
    /\ Witness("hold moved back", t \in Holding /\ hold'[t] < hold[t] /\ Timeline' = Timeline)
    /\ Witness("done beside a stalled target", store[t].pos.index = MaxIndex /\ \E u \in Stalling \cap Targets :
                                                   store[u] = EmptyStore /\ Part(Entries, u, 0, End) # <<>>)

Witnesses ==
    /\ \A t \in Targets : TargetWitnesses(t) /\ \A p \in Players : FeedWitnesses(p, t, feed[p][t], feed'[p][t])
    /\ Witness("unsynced entry lost", restored' = restored /\ Len(Entries') < Len(Entries))
    /\ Witness("log full", Trims /\ Len(Entries) - base = Capacity /\ Len(Entries) < MaxIndex)
    /\ Witness("trimmed", base' > base)
    /\ Witness("fetcher overtaken", \E p \in Players : fetcher[p].at < base)
=============================================================================
