apiVersion: v2
name: baton
description: Coordinators, NATS and a pool of nodes, on a Postgres of yours
version: 0.1.0
appVersion: 0.1.0
