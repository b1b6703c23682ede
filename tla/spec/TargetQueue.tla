----------------------------- MODULE TargetQueue -----------------------------
(* Package targetqueue. Each method is a function from a queue to a queue. *)
EXTENDS Span

CONSTANTS Live, ReadAhead, Window, Message, \* targetqueue.Options
          SpanOverhead, EntrySize

Size(s) == SpanOverhead + EntrySize * Len(s.entries)

RECURSIVE Bytes(_)
Bytes(spans) == IF spans = <<>> THEN 0 ELSE Size(Head(spans)) + Bytes(Tail(spans))

Range(term, after, to) == [term |-> term, after |-> after, to |-> to]

NewQueue(start) ==
    [state |-> "suspended", term |-> 0, stored |-> Empty, sent |-> Empty, head |-> start,
     catchup |-> <<>>, live |-> <<>>, missing |-> Range(0, Empty, 0), fetched |-> 0,
     flights |-> <<>>, number |-> 0]

Fetching(q) == q.state = "recovery fetching"

StartRecovery(q, to) ==
    [q EXCEPT !.term = @ + 1, !.state = "recovery fetching",
              !.missing = Range(q.term + 1, q.sent, to), !.fetched = q.sent.index]

EndRecovery(q) == [q EXCEPT !.term = @ + 1, !.state = "normal", !.catchup = <<>>]

Restart(q, pos) == EndRecovery([q EXCEPT !.stored = pos, !.sent = pos, !.flights = <<>>])

\* The name of the list that the next span comes from.
Front(q) ==
    IF q.catchup # <<>> THEN "catchup"
    ELSE IF q.state = "normal" /\ q.live # <<>> THEN "live"
    ELSE "none"

RECURSIVE Settle(_)
Settle(q) ==
    LET front == Front(q) IN
    IF front = "none" THEN
        IF q.state = "fetching completed" \/ (Fetching(q) /\ q.sent.index > q.fetched)
            THEN Settle(EndRecovery(q))
        ELSE IF Has("recovery without traffic") /\ q.state = "normal" /\ q.sent.index < q.head.index
            THEN StartRecovery(q, q.head.index)
        ELSE q
    ELSE LET s == Head(q[front])
             verdict == Judge(s, q.sent)
         IN  IF verdict = "fits" THEN [q EXCEPT ![front][1] = Rest(s, q.sent)]
             ELSE IF verdict # "gap" THEN Settle([q EXCEPT ![front] = Tail(@)])
             ELSE IF front = "catchup" THEN Settle(EndRecovery(q))
             ELSE Settle(StartRecovery(q, s.from.index))

Resume(q, pos) == Settle(Restart(q, pos))

Suspend(q) == [Restart(q, q.stored) EXCEPT !.live = <<>>, !.state = "suspended"]

\* Crowded means that the bound which all queues share leaves this one no room.
Push(q, s, crowded) ==
    LET kept == q.state # "suspended" /\ ~crowded /\ Bytes(q.live) + Size(s) <= Live
    IN  Settle([q EXCEPT !.head = s.to, !.live = IF kept THEN Append(@, s) ELSE @])

WantsRecovered(q) == Bytes(q.catchup) < ReadAhead

Wants(q, term) == Fetching(q) /\ q.term = term

PushRecovered(q, term, s) ==
    IF ~Wants(q, term) THEN q
    ELSE Settle([q EXCEPT !.catchup = Append(@, s), !.fetched = s.to.index,
                          !.state = IF s.to.index >= q.missing.to THEN "fetching completed" ELSE @])

Ready(q) == Front(q) # "none" /\ Bytes(q.flights) < Window

RECURSIVE Fill(_, _, _)
Fill(s, rest, room) ==
    IF rest # <<>> /\ Size(Head(rest)) <= room /\ Head(rest).from = s.to
    THEN Fill(Join(s, Head(rest)), Tail(rest), room - Size(Head(rest)))
    ELSE [span |-> s, rest |-> rest]

\* Queue.Next. The span that it returns is the last flight.
SendNext(q) ==
    LET front == Front(q)
        taken == Fill(Head(q[front]), Tail(q[front]), Message - Size(Head(q[front])))
    IN  Settle([q EXCEPT ![front] = taken.rest, !.sent = taken.span.to,
                         !.flights = Append(@, taken.span), !.number = @ + 1])

IsOnLog(q, pos) ==
    \/ pos = q.stored
    \/ \E known \in {q.sent, q.head} :
          SameTimeline(pos, known) /\ q.stored.index <= pos.index /\ pos.index <= known.index

\* How many flights an answer covers. Those from before a restart are forgotten.
Answered(q, number) == Max(0, Len(q.flights) - (q.number - number))

Ignored(q, number, pos) == Answered(q, number) > 0 /\ pos = q.flights[1].from

Refused(q, number, pos) ==
    Answered(q, number) > 0 /\ pos.index < q.flights[Answered(q, number)].to.index

Answer(q, number, pos) ==
    IF Refused(q, number, pos) THEN Resume(q, pos)
    ELSE Settle([q EXCEPT !.flights = Drop(@, Answered(q, number)),
                          !.stored = IF pos.index > @.index THEN pos ELSE @,
                          !.sent = IF pos.index > @.index THEN pos ELSE @])

\* Read-ahead and the window may be passed by one span, so that one of any size gets through.
Bounded(q) ==
    /\ Bytes(q.live) <= Live
    /\ Bytes(Take(q.catchup, Len(q.catchup) - 1)) < ReadAhead
    /\ Bytes(Take(q.flights, Len(q.flights) - 1)) < Window

Consistent(q) ==
    /\ q.stored.index <= q.sent.index
    /\ Front(q) # "none" => Head(q[Front(q)]).from = q.sent
    /\ q.state \in {"suspended", "normal"} => q.catchup = <<>>
    /\ q.state = "suspended" => q.live = <<>> /\ q.flights = <<>>
=============================================================================
