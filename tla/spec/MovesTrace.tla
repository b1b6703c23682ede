------------------------------ MODULE MovesTrace ------------------------------
(* DeliveryTrace, for traces in which an operator moves targets. *)
EXTENDS DeliveryTrace, MovesModel

FollowMove(e) ==
    LET a == e.args
        Seen(A) == A /\ Shows(e.seen, a)
    IN  CASE e.action = "Interrupt"     -> Seen(Interrupt(a[1], a[2], a[3], a[4]))
          [] e.action = "ReadFrom"      -> ReadFrom(a[1])
          [] e.action = "Plan"          -> Plan(a[1]) /\ requests'[a[1]].step = a[2]
          [] e.action = "HoldBack"      -> HoldBack(a[1]) /\ requests'[a[1]].step = a[2]
          [] e.action = "SendMove"      -> SendMove(a[1])
          [] e.action = "Land"          -> Seen(Land(a[1]))
          [] e.action = "RecordOutcome" -> RecordOutcome(a[1]) /\ requests'[a[1]].outcome = a[2]
          [] e.action = "LoseAnswer"    -> LoseAnswer(a[1])
          [] OTHER                      -> Beside(Follow(e))

MovesTraceInit == MovesInit /\ trace \in DOMAIN Traces /\ step = 1

MovesTraceNext ==
    IF step > Len(Traces[trace]) THEN UNCHANGED <<allVars, trace, step>>
    ELSE FollowMove(Traces[trace][step]) /\ step' = step + 1 /\ UNCHANGED trace

IsMoves == [][MovesNext]_allVars
===============================================================================
