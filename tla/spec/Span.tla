-------------------------------- MODULE Span --------------------------------
(* Positions, spans and the judge: package span, and gather in package apply. *)
EXTENDS Integers, Sequences

\* Rules that are left out on purpose. The protocol as built has Omit = {}.
CONSTANT Omit
Has(rule) == rule \notin Omit

Min(a, b) == IF a < b THEN a ELSE b
Max(a, b) == IF a < b THEN b ELSE a
Last(s) == s[Len(s)]
Take(s, n) == SubSeq(s, 1, n)
Drop(s, n) == SubSeq(s, n + 1, Len(s))

Position(index, timeline) == [index |-> index, timeline |-> timeline]
Empty == Position(0, 0)
SameTimeline(a, b) == Has("timeline check") => a.timeline = b.timeline

\* A log is a sequence of entries, each with the targets whose selectors take it.
Entry(index, timeline, targets) == [index |-> index, timeline |-> timeline, targets |-> targets]
At(log, index) == IF index = 0 THEN Empty ELSE Position(index, log[index].timeline)
IsOn(log, pos) == pos.index <= Len(log) /\ At(log, pos.index) = pos

\* Once selected, an entry is known by its position alone.
Part(log, target, after, to) ==
    LET taken == SelectSeq(SubSeq(log, after + 1, to), LAMBDA e : target \in e.targets)
    IN  [i \in 1..Len(taken) |-> Position(taken[i].index, taken[i].timeline)] \o <<>>

Span(from, to, entries) == [from |-> from, to |-> to, entries |-> entries]
Read(log, target, after, to) == Span(after, At(log, to), Part(log, target, after.index, to))

Judge(s, pos) ==
    IF Has("dedup") /\ s.to.index <= pos.index THEN "stale"
    ELSE IF s.from.index > pos.index THEN (IF Has("gap check") THEN "gap" ELSE "fits")
    ELSE IF SameTimeline(pos, IF s.from.index = pos.index THEN s.from ELSE s.to) THEN "fits"
    ELSE "foreign"

\* The part of a fitting span that a store at pos lacks.
Rest(s, pos) == Span(pos, s.to, SelectSeq(s.entries, LAMBDA e : Has("dedup") => e.index > pos.index))

Join(a, b) == Span(a.from, b.to, a.entries \o b.entries)

RECURSIVE Extend(_, _)
Extend(group, spans) ==
    IF spans = <<>> THEN group
    ELSE IF Judge(Head(spans), group.to) = "fits"
         THEN Extend(Join(group, Rest(Head(spans), group.to)), Tail(spans))
         ELSE Extend(group, Tail(spans))

\* All that goes on from pos, as one span. It ends at pos if nothing fits.
Gather(spans, pos) == Extend(Span(pos, pos, <<>>), spans)

\* A store keeps every effect in order, so that a repeat or a loss cannot hide.
EmptyStore == [pos |-> Empty, effects |-> <<>>]
Applied(store, s) == [pos |-> s.to, effects |-> store.effects \o s.entries]
Committed(store, spans) == Applied(store, Gather(spans, store.pos))

\* The store as it was at an earlier index of the log that fed it.
Rewound(store, log, target, index) ==
    LET undone == Len(Part(log, target, index, store.pos.index))
    IN  [pos |-> At(log, index), effects |-> Take(store.effects, Len(store.effects) - undone)]

HasExactly(store, log, target) ==
    IsOn(log, store.pos) /\ store.effects = Part(log, target, 0, store.pos.index)
=============================================================================
