--------------------------------- MODULE Log ---------------------------------
(* The log as a player sees it: syncs, timelines, holds and trimming. *)
EXTENDS Span

CONSTANTS MaxIndex,
          Routes,   \* the sets of targets that an entry may touch
          Holding,  \* the targets that have a hold
          Capacity  \* how many entries fit; 0 for a log that is never trimmed

VARIABLES history,  \* the log of each timeline, as it was when that ended; the last is the present
          durable, base, hold
logVars == <<history, durable, base, hold>>

Timeline == Len(history)
Entries == history[Timeline]
Trims == Capacity > 0

\* How far readers may see.
End == IF Has("sync before delivery") THEN durable ELSE Len(Entries)

\* Description.Check, and a cursor's check.
OnLog(pos) == pos.index \in base..End /\ SameTimeline(pos, At(Entries, pos.index))

LogInit == history = <<(<<>>)>> /\ durable = 0 /\ base = 0 /\ hold = [t \in Holding |-> 0]

AppendEntry(targets) ==
    /\ Len(Entries) < MaxIndex
    /\ Trims => Len(Entries) - base < Capacity
    /\ history' = [history EXCEPT ![Timeline] = Append(@, Entry(Len(@) + 1, Timeline, targets))]
    /\ UNCHANGED <<durable, base, hold>>

Sync(index) ==
    /\ index \in (durable + 1)..Len(Entries)
    /\ durable' = index
    /\ UNCHANGED <<history, base, hold>>

Trim(index) ==
    /\ Trims /\ index \in (base + 1)..durable
    /\ Has("holds") => \A t \in Holding : index <= hold[t]
    /\ base' = index
    /\ UNCHANGED <<history, durable, hold>>

\* A hold may move back, as far as the base.
SetHold(t, pos) ==
    /\ pos.index >= base => OnLog(pos)
    /\ hold' = [hold EXCEPT ![t] = Max(pos.index, base)]
    /\ UNCHANGED <<history, durable, base>>

\* Any first part of what was not synced may outlast a crash.
Reopen(end) ==
    /\ end \in durable..Len(Entries)
    /\ history' = Take(history, Timeline - 1) \o <<Take(Entries, end), Take(Entries, end)>>
    /\ durable' = end
    /\ UNCHANGED <<base, hold>>

\* A backup may come from any timeline, with any base and holds.
OpenBackup(timeline, end, oldBase, oldHold) ==
    /\ end <= IF timeline = Timeline THEN durable ELSE Len(history[timeline])
    /\ oldBase <= end /\ \A t \in Holding : oldHold[t] \in oldBase..end
    /\ history' = Take(history, Timeline - 1) \o <<Take(Entries, durable), Take(history[timeline], end)>>
    /\ durable' = end /\ base' = oldBase /\ hold' = oldHold
=============================================================================
