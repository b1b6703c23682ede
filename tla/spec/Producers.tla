------------------------------ MODULE Producers ------------------------------
(* Processes append under one producer name, and resend what is not acknowledged. *)
EXTENDS Integers, Sequences, Witness

CONSTANTS Processes, MaxNumber, MaxFaults, Omit

VARIABLES journal,  \* the producer's record after each write; by names who appended, if anyone did
          durable,
          tokens,   \* how many the log has drawn
          stream,   \* the only one that may append
          process,  \* by process: its outbox and its end of a connection
          faults, restored
vars == <<journal, durable, tokens, stream, process, faults, restored>>

Has(rule) == rule \notin Omit
Nobody == "nobody"
Record(token, number, by) == [token |-> token, number |-> number, by |-> by]
Latest == IF journal = <<>> THEN Record(0, 0, Nobody) ELSE journal[Len(journal)]
Transactions(n) == SelectSeq(SubSeq(journal, 1, n), LAMBDA r : r.by # Nobody)

\* A stream outlives its connection until the log notices, and may go on appending meanwhile.
NoStream == [owner |-> Nobody, heard |-> FALSE, batches |-> <<>>, receipt |-> 0]

\* A process's own transactions are those after began.
NewProcess == [state |-> "idle", token |-> 0, began |-> 0, acknowledged |-> 0, sent |-> 0, last |-> 0, answers |-> <<>>]

Init ==
    /\ journal = <<>> /\ durable = 0 /\ tokens = 0 /\ stream = NoStream
    /\ process = [p \in Processes |-> NewProcess]
    /\ faults = 0 /\ restored = FALSE

Connected(o) == o.state \in {"opening", "open"}
Ended(o, state) == [o EXCEPT !.state = state, !.answers = <<>>]
Set(p, o) == process' = [process EXCEPT ![p] = o]

Add(p) ==
    /\ process[p].token # 0 /\ process[p].state # "failed" /\ process[p].last < MaxNumber
    /\ Set(p, [process[p] EXCEPT !.last = @ + 1])
    /\ UNCHANGED <<journal, durable, tokens, stream>>

MayResume(o) ==
    o.token = 0 \/ ((Has("token check") => Latest.token = o.token) /\ Latest.number >= o.acknowledged)

\* Opening syncs all that older streams appended, so its answer is an acknowledgement too.
Open(p) ==
    LET o == process[p]
        record == Record(IF o.token = 0 THEN tokens + 1 ELSE o.token, Latest.number, Nobody)
    IN  /\ o.state = "idle"
        /\ IF MayResume(o)
           THEN /\ journal' = IF o.token = 0 THEN Append(journal, record) ELSE journal
                /\ durable' = Len(journal')
                /\ tokens' = IF o.token = 0 THEN tokens + 1 ELSE tokens
                /\ stream' = [NoStream EXCEPT !.owner = p, !.heard = TRUE]
                /\ Set(p, [o EXCEPT !.state = "opening", !.answers = <<record>>])
           ELSE Set(p, Ended(o, "failed")) /\ UNCHANGED <<journal, durable, tokens, stream>>

Send(p, to) ==
    LET o == process[p] IN
    /\ o.state = "open" /\ to \in (o.sent + 1)..o.last
    /\ Set(p, [o EXCEPT !.sent = to])
    /\ stream' = IF stream.owner = p
                 THEN [stream EXCEPT !.batches = Append(@, [first |-> o.sent + 1, last |-> to])]
                 ELSE stream
    /\ UNCHANGED <<journal, durable, tokens>>

\* The log's check of a batch's first number is left out, so NoSecondCopy shows that a correct
\* producer never trips it.
AppendBatch ==
    /\ stream.batches # <<>>
    /\ LET b == Head(stream.batches) IN
       /\ journal' = journal \o [i \in 1..(b.last - b.first + 1) |-> Record(Latest.token, b.first + i - 1, stream.owner)]
       /\ stream' = [stream EXCEPT !.batches = Tail(@), !.receipt = Len(journal')]
    /\ UNCHANGED <<durable, tokens, process>>

Sync == durable < Len(journal) /\ durable' = Len(journal) /\ UNCHANGED <<journal, tokens, stream, process>>

Acknowledge ==
    /\ stream.heard /\ stream.receipt > 0
    /\ Has("sync before acknowledgement") => stream.receipt <= durable
    /\ Set(stream.owner, [process[stream.owner] EXCEPT !.answers = Append(@, journal[stream.receipt])])
    /\ stream' = [stream EXCEPT !.receipt = 0]
    /\ UNCHANGED <<journal, durable, tokens>>

Hear(p) ==
    /\ process[p].answers # <<>>
    /\ LET n == Head(process[p].answers).number
           o == IF process[p].token # 0 THEN process[p]
                ELSE [process[p] EXCEPT !.token = Head(process[p].answers).token, !.began = n, !.acknowledged = n, !.last = n]
       IN  IF n \in o.acknowledged..o.last
           THEN Set(p, [o EXCEPT !.state = "open", !.answers = Tail(@), !.acknowledged = n,
                                 !.sent = IF o.state = "opening" THEN n ELSE @])
           ELSE Set(p, Ended(o, "failed"))
    /\ UNCHANGED <<journal, durable, tokens, stream>>

Superseded(p) ==
    /\ Connected(process[p]) /\ stream.owner # p
    /\ Set(p, Ended(process[p], "failed"))
    /\ UNCHANGED <<journal, durable, tokens, stream>>

Strike == faults < MaxFaults /\ faults' = faults + 1

LoseConnection(p) ==
    /\ Strike /\ Connected(process[p])
    /\ Set(p, Ended(process[p], "idle"))
    /\ stream' = IF stream.owner = p THEN [stream EXCEPT !.heard = FALSE] ELSE stream
    /\ UNCHANGED <<journal, durable, tokens, restored>>

\* Keeping less than was durable is a restore from a backup.
RestartLog(n) ==
    /\ Strike /\ n \in 0..Len(journal)
    /\ journal' = SubSeq(journal, 1, n) /\ durable' = n /\ restored' = (restored \/ n < durable)
    /\ stream' = NoStream
    /\ process' = [p \in Processes |-> IF Connected(process[p]) THEN Ended(process[p], "idle") ELSE process[p]]
    /\ UNCHANGED tokens

LogStep == (AppendBatch \/ Sync \/ Acknowledge) /\ UNCHANGED <<faults, restored>>

ProcessStep(p) ==
    /\ Add(p) \/ Open(p) \/ Hear(p) \/ Superseded(p) \/ \E to \in 1..process[p].last : Send(p, to)
    /\ UNCHANGED <<faults, restored>>

Next == LogStep \/ (\E p \in Processes : ProcessStep(p) \/ LoseConnection(p)) \/ \E n \in 0..Len(journal) : RestartLog(n)

Spec == Init /\ [][Next]_vars /\ WF_vars(LogStep) /\ \A p \in Processes : WF_vars(ProcessStep(p))

-----------------------------------------------------------------------------

NoSecondCopy == LET all == Transactions(Len(journal)) IN \A i \in 1..Len(all) : all[i].number = i

\* A restore may take back what was acknowledged, but then the process cannot connect again.
NoFalseAcknowledgement ==
    \A p \in Processes :
        ~restored \/ Connected(process[p]) =>
            \A n \in (process[p].began + 1)..process[p].acknowledged :
                n <= Len(Transactions(durable)) /\ Transactions(durable)[n].by = p

FailsOnlyForCause ==
    \A p \in Processes : process[p].state = "failed" => restored \/ Latest.token # process[p].token

EveryTransactionIsAcknowledged ==
    <>[] \A p \in Processes : process[p].state = "failed" \/ process[p].acknowledged = MaxNumber

Witnesses ==
    /\ Witness("append after the connection ended", ~stream.heard /\ stream.owner = stream'.owner /\ Len(journal') > Len(journal) /\ ~stream'.heard)
    /\ Witness("name taken over", \E i, j \in 1..Len(journal) : Nobody \notin {journal[i].by, journal[j].by} /\ journal[i].by # journal[j].by)
    /\ \A p \in Processes :
          LET o == process[p]
              resumed == o.state = "opening" /\ o.token # 0 /\ process'[p].state = "open"
              refused == o.state = "idle" /\ process'[p].state = "failed"
          IN  /\ Witness("resend", resumed /\ process'[p].sent < o.sent)
              /\ Witness("lost acknowledgement made up", resumed /\ process'[p].acknowledged > o.acknowledged)
              /\ Witness("refused for its token", refused /\ Latest.token # o.token)
              /\ Witness("refused for lost transactions", refused /\ Latest.token = o.token)
=============================================================================
