------------------------------ MODULE Committer ------------------------------
(* Committers in separate processes race for one store. Each judges spans against a position *)
(* that it only remembers, so the store's compare-and-set is all that keeps them apart.      *)
(* They are handed any spans at all, in any order, from two logs that share a first entry.   *)
EXTENDS Span, Witness

CONSTANTS Committers, MaxIndex, MaxGroup

VARIABLES store, committer
vars == <<store, committer>>

LogOf(timeline) == [i \in 1..MaxIndex |-> Entry(i, IF i = 1 THEN 1 ELSE timeline, {"target"})]
Logs == {LogOf(1), LogOf(2)}

Spans ==
    UNION {{Read(log, "target", At(log, from), to) : to \in (from + 1)..MaxIndex} :
           log \in Logs, from \in 0..(MaxIndex - 1)}
Groups == UNION {[1..n -> Spans] : n \in 1..MaxGroup}

\* Fresh means that pos was read during this call of Commit.
New == [spans |-> <<>>, pos |-> Empty, known |-> FALSE, fresh |-> FALSE]
Idle(pos) == [New EXCEPT !.pos = pos, !.known = TRUE]

Init == store = EmptyStore /\ committer = [c \in Committers |-> New]

Set(c, state) == committer' = [committer EXCEPT ![c] = state]
Group(c) == Gather(committer[c].spans, committer[c].pos)
Judged(c) == committer[c].spans # <<>> /\ committer[c].known
Fits(c) == Judged(c) /\ Group(c).to # committer[c].pos
Forget(c) == Set(c, [New EXCEPT !.spans = committer[c].spans])

Begin(c) ==
    /\ committer[c].spans = <<>>
    /\ \E spans \in Groups : Set(c, [committer[c] EXCEPT !.spans = spans])
    /\ UNCHANGED store

ReadPosition(c) ==
    /\ committer[c].spans # <<>> /\ ~committer[c].known
    /\ Set(c, [committer[c] EXCEPT !.pos = store.pos, !.known = TRUE, !.fresh = TRUE])
    /\ UNCHANGED store

NothingFits(c) ==
    /\ Judged(c) /\ ~Fits(c)
    /\ IF committer[c].fresh THEN Set(c, Idle(committer[c].pos)) ELSE Forget(c)
    /\ UNCHANGED store

Apply(c) ==
    /\ Fits(c)
    /\ IF Has("compare-and-set") => store.pos = Group(c).from
       THEN store' = Applied(store, Group(c)) /\ Set(c, Idle(Group(c).to))
       ELSE Forget(c) /\ UNCHANGED store

\* Also an error of unknown outcome, when it follows Apply.
Crash(c) == Set(c, New) /\ UNCHANGED store

Restore ==
    /\ \E index \in 0..(store.pos.index - 1) : store' = Rewound(store, LogOf(store.pos.timeline), "target", index)
    /\ UNCHANGED committer

Next == Restore \/ \E c \in Committers : Begin(c) \/ ReadPosition(c) \/ NothingFits(c) \/ Apply(c) \/ Crash(c)

Spec == Init /\ [][Next]_vars

ExactlyOnce == \E log \in Logs : HasExactly(store, log, "target")

\* This is what lets Delivery treat a commit as one step.
CommitIsOneStep == [][Restore \/ \E c \in Committers : store' = Committed(store, committer[c].spans)]_store

Alike == Permutations(Committers)

Witnesses ==
    \A c \in Committers :
        /\ Witness("comparison failed", Fits(c) /\ committer[c].fresh /\ store.pos # committer[c].pos)
        /\ Witness("foreign span", Judged(c) /\ Judge(committer[c].spans[1], committer[c].pos) = "foreign")
        /\ Witness("span cut", store' # store /\ Fits(c) /\ committer[c].spans[1].from.index < store.pos.index
                               /\ store'.pos = committer[c].spans[1].to /\ store'.pos.index > store.pos.index)
=============================================================================
