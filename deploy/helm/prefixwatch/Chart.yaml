apiVersion: v2
name: prefixwatch
description: Names the edit that invalidated Claude's thinking blocks, and its fix.
type: application
version: 0.3.0
appVersion: 0.3.0
