apiVersion: v2
name: baton
description: Coordinators, NATS and a pool of nodes, on a Postgres of yours
version: 0.2.0
appVersion: 0.2.0
