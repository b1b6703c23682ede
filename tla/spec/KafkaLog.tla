------------------------------ MODULE KafkaLog ------------------------------
(* Terms race to append to one Kafka partition, which takes whatever arrives. A record names  *)
(* the offset and leader epoch at which it must land, and counts only if it has landed there. *)
(* Any term may go on for ever beside its successors, and any request may be lost, repeated   *)
(* or late. A batch is one record here, with a producer's next number as its entry and note.  *)
EXTENDS Naturals, Sequences, FiniteSets, Witness

CONSTANTS Omit, Terms, Producers, MaxLog, Faults, MaxFaults

VARIABLES
    log,       \* the partition. A record's `epoch` is the one in which it landed
    epoch,     \* the leader's
    start,     \* how many records retention has deleted
    requests,  \* on their way. One that is lost never lands
    saved,     \* the state topic
    owner,     \* the term that has the transactional id
    term,
    refused,   \* the producers that have been marked as lost
    counted, acknowledged, faults  \* history, for the properties and bounds

kafka == <<log, epoch, start, faults>>
vars == <<kafka, requests, saved, owner, term, refused, counted, acknowledged>>

Has(rule) == rule \notin Omit
Min(a, b) == IF a < b THEN a ELSE b
Max(a, b) == IF a > b THEN a ELSE b

Counts(l, i) == (Has("offset check") => l[i].at = i) /\ (Has("epoch check") => l[i].expects = l[i].epoch)
EpochsOf(l) == [i \in DOMAIN l |-> l[i].epoch]
Batch(r) == [by |-> r.by, at |-> r.at, p |-> r.p, n |-> r.n]

\* A note is a producer's latest number and its index. `epochs` has one element for each record that the notes include.
NoNotes == [notes |-> [p \in Producers |-> [n |-> 0, at |-> 0]], epochs |-> <<>>]
Idle(phase) == [phase |-> phase, state |-> NoNotes, unsaved |-> {}, view |-> 0, flight |-> <<>>]

Init ==
    /\ log = <<>> /\ epoch = 0 /\ start = 0 /\ faults = 0 /\ requests = {}
    /\ saved = NoNotes /\ owner = 0
    /\ term = [t \in 1..Terms |-> Idle("new")]
    /\ refused = {} /\ counted = {} /\ acknowledged = {}

Set(t, state) == term' = [term EXCEPT ![t] = state]
End(t) == Set(t, Idle("ended"))
Read(t) == Len(term[t].state.epochs)

\* How many records of an earlier history the partition still has. This is Extent.Shared.
Shared(epochs) ==
    LET n == Min(Len(epochs), Len(log))
        differing == {i \in (start + 1)..n : epochs[i] # log[i].epoch}
    IN  IF differing = {} THEN n ELSE (CHOOSE i \in differing : \A j \in differing : i <= j) - 1
Certain(epochs) == start = 0 \/ Shared(epochs) > start \/ (Shared(epochs) = start /\ start = Len(epochs))

TakeID(t) ==
    /\ t = owner + 1 /\ owner' = t
    /\ Set(t, [Idle("reading") EXCEPT !.state = saved])
    /\ UNCHANGED <<kafka, requests, saved, refused, counted, acknowledged>>

ReadLog(t) ==
    LET old == term[t].state
        shared == IF Has("comparing epochs") THEN Shared(old.epochs) ELSE Min(Len(old.epochs), Len(log))
        Later(p) == {i \in (Max(shared, start) + 1)..Len(log) : Counts(log, i) /\ log[i].p = p}
        Latest(p) == CHOOSE i \in Later(p) : \A j \in Later(p) : j <= i
        notes == [p \in Producers |-> IF Later(p) = {} THEN old.notes[p] ELSE [n |-> log[Latest(p)].n, at |-> Latest(p)]]
    IN  /\ term[t].phase = "reading"
        /\ IF Has("halting at a gap") /\ ~Certain(old.epochs)
           THEN Set(t, Idle("halted")) /\ UNCHANGED refused
           ELSE /\ Set(t, [Idle("writing") EXCEPT !.state = [notes |-> notes, epochs |-> EpochsOf(log)],
                                                  !.unsaved = {p \in Producers : Later(p) # {}}, !.view = epoch])
                /\ refused' = refused \cup {p \in Producers : Later(p) = {} /\ old.notes[p].at > shared}
        /\ UNCHANGED <<kafka, requests, saved, owner, counted, acknowledged>>

Request(t, b) == [by |-> b.by, at |-> b.at, p |-> b.p, n |-> b.n, expects |-> term[t].view]

Send(t, p) ==
    LET flight == term[t].flight
        earlier == {i \in DOMAIN flight : flight[i].p = p}
        b == [by |-> t, at |-> Read(t) + Len(flight) + 1, p |-> p, n |-> term[t].state.notes[p].n + Cardinality(earlier) + 1]
    IN  /\ term[t].phase = "writing" /\ p \notin refused
        /\ Len(flight) < (IF Has("one batch at a time") THEN 1 ELSE 2)
        /\ b.at <= MaxLog
        /\ Set(t, [term[t] EXCEPT !.flight = Append(@, b)])
        /\ requests' = requests \cup {Request(t, b)}
        /\ UNCHANGED <<kafka, saved, owner, refused, counted, acknowledged>>

\* A copy under the same epoch would be one more record that does not count, as a zombie's is.
Resend(t) ==
    /\ term[t].flight # <<>> /\ Len(log) < MaxLog /\ term[t].view = epoch /\ epoch > 0
    /\ requests' = requests \cup {Request(t, term[t].flight[1])}
    /\ UNCHANGED <<kafka, saved, owner, term, refused, counted, acknowledged>>

Land(r) ==
    /\ Len(log) < MaxLog
    /\ log' = Append(log, [by |-> r.by, at |-> r.at, p |-> r.p, n |-> r.n, expects |-> r.expects, epoch |-> epoch])
    /\ counted' = IF Counts(log', Len(log')) THEN counted \cup {Batch(r)} ELSE counted
    /\ requests' = requests \ {r}
    /\ UNCHANGED <<epoch, start, faults, saved, owner, term, refused, acknowledged>>

Acknowledge(t, b, landedIn) ==
    /\ Set(t, [term[t] EXCEPT !.state.notes[b.p] = [n |-> b.n, at |-> b.at], !.state.epochs = Append(@, landedIn),
                              !.unsaved = @ \cup {b.p}, !.flight = Tail(@)])
    /\ acknowledged' = acknowledged \cup {b}

IsHead(t, i) == term[t].flight # <<>> /\ i <= Len(log) /\ Batch(log[i]) = term[t].flight[1]

\* A broker refuses a fetch that names another epoch than its own.
ReadBack(t) ==
    LET i == Read(t) + 1 IN
    /\ term[t].phase = "writing" /\ term[t].view = epoch /\ start < i /\ i <= Len(log)
    /\ IF IsHead(t, i) /\ Counts(log, i) THEN Acknowledge(t, Batch(log[i]), log[i].epoch) ELSE End(t) /\ UNCHANGED acknowledged
    /\ UNCHANGED <<kafka, requests, saved, owner, refused, counted>>

\* The leader's answer has the offset, and nothing of the epoch.
TrustAnswer(t) ==
    /\ ~Has("reading back") /\ IsHead(t, Read(t) + 1)
    /\ Acknowledge(t, term[t].flight[1], term[t].view)
    /\ UNCHANGED <<kafka, requests, saved, owner, refused, counted>>

FollowLeader(t) ==
    LET epochs == term[t].state.epochs IN
    /\ term[t].phase = "writing" /\ term[t].view # epoch
    /\ IF Has("checking a new leader") => Shared(epochs) = Len(epochs) /\ Certain(epochs)
       THEN Set(t, [term[t] EXCEPT !.view = epoch])
       ELSE End(t)
    /\ UNCHANGED <<kafka, requests, saved, owner, refused, counted, acknowledged>>

\* A save has only the notes that have changed.
Save(t) ==
    LET own == term[t].state IN
    /\ term[t].phase = "writing" /\ (Has("transactional id") => owner = t)
    /\ saved' = [notes |-> [p \in Producers |-> IF p \in term[t].unsaved THEN own.notes[p] ELSE saved.notes[p]], epochs |-> own.epochs]
    /\ Set(t, [term[t] EXCEPT !.unsaved = {}])
    /\ UNCHANGED <<kafka, requests, owner, refused, counted, acknowledged>>

Fault(kind) == kind \in Faults /\ faults < MaxFaults /\ faults' = faults + 1

Elect ==
    /\ \E kept \in start..Len(log) :
        /\ Fault(IF kept = Len(log) THEN "election" ELSE "unclean election")
        /\ log' = SubSeq(log, 1, kept)
    /\ epoch' = epoch + 1
    /\ UNCHANGED <<start, requests, saved, owner, term, refused, counted, acknowledged>>

Trim ==
    /\ Fault("retention") /\ \E n \in (start + 1)..Len(log) : start' = n
    /\ UNCHANGED <<log, epoch, requests, saved, owner, term, refused, counted, acknowledged>>

Next ==
    \/ Elect \/ Trim \/ \E r \in requests : Land(r)
    \/ \E t \in 1..Terms :
        \/ TakeID(t) \/ ReadLog(t) \/ Resend(t) \/ ReadBack(t) \/ TrustAnswer(t) \/ FollowLeader(t) \/ Save(t)
        \/ \E p \in Producers : Send(t, p)

Spec == Init /\ [][Next]_vars

EntriesOf(p) == {i \in DOMAIN log : Counts(log, i) /\ log[i].p = p}

\* Each entry that counts has the number after those before it, whatever has been lost or refused.
NumbersRunOn == \A p \in Producers : \A i \in EntriesOf(p) : log[i].n = Cardinality({j \in EntriesOf(p) : j <= i})

AcknowledgedHasCounted == acknowledged \subseteq counted

\* Without a loss of records, a producer is never refused.
RefusedForCause == \A p \in refused : \E b \in counted : b.p = p /\ ~\E i \in EntriesOf(p) : Batch(log[i]) = b

Witnesses ==
    /\ Witness("zombie's batch lands", \E i \in DOMAIN log : log[i].at < i /\ log[i].by < owner)
    /\ Witness("zombie wins the race", \E b \in acknowledged : b.by < owner /\ \E i \in DOMAIN log : log[i].by = owner /\ log[i].at = b.at)
    /\ Witness("right offset in the wrong epoch", \E i \in DOMAIN log : log[i].at = i /\ log[i].expects # log[i].epoch)
    /\ Witness("term outlives its leader", \E b, c \in acknowledged : b.by = c.by /\ {b.at, c.at} \subseteq DOMAIN log /\ log[b.at].epoch < log[c.at].epoch)
    /\ Witness("unsaved note read from the log", \E t \in 1..Terms : term[t].phase = "reading" /\ term'[t].unsaved # {})
    /\ Witness("producer refused", refused # {})
    /\ Witness("halt at a gap", \E t \in 1..Terms : term[t].phase = "halted")
=============================================================================
