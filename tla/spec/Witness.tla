------------------------------- MODULE Witness -------------------------------
(* Lets a run report which interesting steps it took, so that a pass cannot be vacuous. *)
EXTENDS TLC

ASSUME TLCSet(1, {})

\* Always true. It prints the name the first time that the condition holds.
Witness(name, condition) ==
    IF name \notin TLCGet(1) /\ condition
    THEN TLCSet(1, TLCGet(1) \cup {name}) /\ PrintT(<<"reached", name>>)
    ELSE TRUE
=============================================================================
