apiVersion: v2
name: logplayer
description: Deliver a transaction log to many stores, in order and exactly once
type: application
version: 0.1.0
