# Passes a plan only if every step was read, nothing drifted, and nothing would be destroyed:
#
#   muster show --json fleet.plan | conftest test --policy deploy/policy --parser json -
package main

# Written with `not`, so that input without the field fails too.
deny contains "the plan is incomplete or partial" if not input.complete

deny contains sprintf("%s was not read (%s)", [step.address, step.cause]) if some step in input.unread

deny contains sprintf("%s has drifted", [drift.address]) if some drift in input.resource_drift

deny contains sprintf("%s would be destroyed", [planned.address]) if {
	some planned in input.resource_changes
	"delete" in planned.change.actions

	# A handler is replaced in order to run it.
	planned.type != "conn3x_service_action"
}
