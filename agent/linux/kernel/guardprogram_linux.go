package kernel

import (
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// Linux runs the guard's program ahead of every ioctl. It fails none, and does this:
//
//	if the caller is the agent:
//		if the request is identifyIoctl: files[argument] = file
//	else if it modifies or destroys a QP:
//		verbs[file, handle] = now, command
//		wait while holds[file, handle] is there, for guardPatience at most
//
// The agent enters a hold and then reads verbs. Each side writes before it reads, so at least one sees the other.

// identifyIoctl is _IO(0x1b, 0xf0), which the verbs leave free.
const identifyIoctl = 0x1bf0

// What the program keeps on its stack, by offset from the top.
const (
	fileSlot, handleSlot = -16, -8  // a qpKey
	atSlot, commandSlot  = -32, -24 // a seenVerb
	argumentSlot         = -40
	headerSlot           = -48 // its length, object, method and number of attributes
	attributeSlot        = -64
)

// The registers that outlast a call.
const (
	argument = asm.R6
	request  = asm.R7
	subject  = asm.R8 // the first attribute: a handle, or the address of a command
	command  = asm.R9
)

// The labels.
const (
	fromAgent   = "from agent"
	parsed      = "parsed"
	readDestroy = "read destroy"
	onVerb      = "on verb"
	pass        = "pass"
	poll        = "poll"
	endWait     = "end wait"
)

// code is a run of BPF instructions.
type code = asm.Instructions

// program assembles the guard for the agent that has this PID.
func (g *guard) program(agent int) code {
	verbsRequest := uint32(verbsIoctl)
	return slices.Concat(
		function("qpacer_guard", code{ // R1 points to the hook's parameters
			asm.LoadMem(asm.R2, asm.R1, 0, asm.DWord),
			asm.StoreMem(asm.RFP, fileSlot, asm.R2, asm.DWord),
			asm.LoadMem(request, asm.R1, 8, asm.DWord),
			asm.LoadMem(argument, asm.R1, 16, asm.DWord),
			asm.StoreMem(asm.RFP, argumentSlot, argument, asm.DWord),
			asm.FnGetCurrentPidTgid.Call(),
			asm.RSh.Imm(asm.R0, 32),
			asm.JEq.Imm(asm.R0, int32(agent), fromAgent),
			asm.JNE.Imm32(request, int32(verbsRequest), pass),
		}),
		findVerb(),
		at(onVerb, code{
			asm.FnKtimeGetNs.Call(),
			asm.StoreMem(asm.RFP, atSlot, asm.R0, asm.DWord),
			asm.StoreMem(asm.RFP, commandSlot, command, asm.DWord),
		}),
		put(g.verbs, fileSlot, atSlot),
		code{asm.Xchg.Mem(asm.RFP, asm.R0, asm.DWord, headerSlot)}, // an exchange is a full barrier
		waitForRelease(),
		code{asm.Ja.Label(pass)},

		at(fromAgent, code{asm.JNE.Imm32(request, identifyIoctl, pass)}),
		put(g.files, argumentSlot, fileSlot),

		at(pass, code{asm.Mov.Imm(asm.R0, 0), asm.Return()}),
		pollHold(g.holds),
	)
}

// findVerb reads a verbs ioctl, and goes on with its command and handle if it modifies or destroys a QP.
func findVerb() code {
	const (
		destroyQP      = objectQP<<16 | methodDestroyQP
		invokeWrite    = methodInvokeWrite // of object 0, the device
		mostAttributes = 5                 // that a modify or a destroy has
	)
	steps := append(copyIn(headerSlot, 8, argument, 0), asm.Mov.Imm(subject, 0), asm.Mov.Imm(command, 0))
	for i := range int32(mostAttributes) { // they may come in any order
		steps = slices.Concat(steps,
			code{asm.LoadMem(asm.R0, asm.RFP, headerSlot+6, asm.Half), asm.JLE.Imm(asm.R0, i, parsed)},
			copyIn(attributeSlot, attributeBytes, argument, headerBytes+attributeBytes*i),
			takeAttribute(subject, attrCommandIn), takeAttribute(command, attrCommand))
	}
	return slices.Concat(steps,
		at(parsed, code{
			asm.LoadMem(asm.R1, asm.RFP, headerSlot+2, asm.Half),
			asm.LSh.Imm(asm.R1, 16),
			asm.LoadMem(asm.R0, asm.RFP, headerSlot+4, asm.Half),
			asm.Or.Reg(asm.R1, asm.R0),
			asm.Mov.Reg(asm.R2, command),
			asm.And.Imm(asm.R2, commandMask),

			asm.Mov.Imm(command, commandDestroyQP),
			asm.StoreMem(asm.RFP, handleSlot, subject, asm.DWord),
			asm.JEq.Imm(asm.R1, destroyQP, onVerb),
			asm.JNE.Imm(asm.R1, invokeWrite, pass),

			asm.Mov.Imm(asm.R0, 0), // a command has only 4 bytes of the slot's 8
			asm.StoreMem(asm.RFP, handleSlot, asm.R0, asm.DWord),
			asm.JEq.Imm(asm.R2, commandDestroyQP, readDestroy),
			asm.Mov.Imm(command, commandModifyQP&commandMask),
			asm.JNE.Reg(asm.R2, command, pass),
		}),
		copyIn(handleSlot, 4, subject, modifyHandleAt), code{asm.Ja.Label(onVerb)},
		at(readDestroy, copyIn(handleSlot, 4, subject, handleAt)),
	)
}

// takeAttribute puts the data of the attribute that was just read in a register, if it is the one with this id.
func takeAttribute(into asm.Register, id int32) code {
	skip := asm.JNE.Imm(asm.R0, id, "")
	skip.Offset = 1
	return code{asm.LoadMem(asm.R0, asm.RFP, attributeSlot, asm.Half), skip, asm.LoadMem(into, asm.RFP, attributeSlot+8, asm.DWord)}
}

// waitForRelease polls, as a BPF program has nothing to sleep on. A fast processor could make the most
// iterations that a loop may have in one second, so there is a loop for each second.
func waitForRelease() code {
	const mostIterations = 1 << 23
	return slices.Repeat(code{
		asm.Mov.Imm(asm.R1, mostIterations),
		asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}.WithReference(poll),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnLoop.Call(),
	}, int(guardPatience/time.Second))
}

// pollHold is the body of those loops. It gets the program's stack and returns 1 to end. It reads a byte of the
// thread's own memory, in the one way that gives up the processor, which the agent may need, and that fails
// once the thread is killed.
func pollHold(holds *ebpf.Map) code {
	const stack = asm.R6 // a function has registers of its own
	return slices.Concat(
		function(poll, code{asm.Mov.Reg(stack, asm.R2), asm.LoadMapPtr(asm.R1, holds.FD())}),
		address(asm.R2, stack, fileSlot),
		code{
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, endWait),

			asm.FnKtimeGetNs.Call(),
			asm.LoadMem(asm.R1, stack, atSlot, asm.DWord),
			asm.Sub.Reg(asm.R0, asm.R1),
			asm.LoadImm(asm.R1, int64(guardPatience), asm.DWord),
			asm.JGE.Reg(asm.R0, asm.R1, endWait),

			asm.FnGetCurrentTaskBtf.Call(),
			asm.Mov.Reg(asm.R4, asm.R0),
		},
		address(asm.R1, asm.RFP, -8),
		code{
			asm.Mov.Imm(asm.R2, 1),
			asm.LoadMem(asm.R3, stack, argumentSlot, asm.DWord),
			asm.Mov.Imm(asm.R5, 0),
			asm.FnCopyFromUserTask.Call(),
			asm.JNE.Imm(asm.R0, 0, endWait),
			asm.Return(),
		},
		at(endWait, code{asm.Mov.Imm(asm.R0, 1), asm.Return()}),
	)
}

// put stores the key and the value that begin at two slots.
func put(table *ebpf.Map, key, value int32) code {
	return slices.Concat(address(asm.R2, asm.RFP, key), address(asm.R3, asm.RFP, value),
		code{asm.LoadMapPtr(asm.R1, table.FD()), asm.Mov.Imm(asm.R4, unix.BPF_ANY), asm.FnMapUpdateElem.Call()})
}

// copyIn reads the caller's memory into a slot. A call that cannot be read is left for Linux to refuse.
func copyIn(slot, bytes int32, base asm.Register, offset int32) code {
	return slices.Concat(address(asm.R1, asm.RFP, slot), address(asm.R3, base, offset),
		code{asm.Mov.Imm(asm.R2, bytes), asm.FnCopyFromUser.Call(), asm.JNE.Imm(asm.R0, 0, pass)})
}

// address puts base + offset in a register.
func address(into, base asm.Register, offset int32) code {
	return code{asm.Mov.Reg(into, base), asm.Add.Imm(into, offset)}
}

// at labels the first of some steps, for jumps.
func at(label string, steps code) code {
	steps[0] = steps[0].WithSymbol(label)
	return steps
}

// function marks steps as the start of a BPF function. Where a program has a callback, Linux needs each function's name and result.
func function(name string, steps code) code {
	steps[0] = btf.WithFuncMetadata(steps[0], &btf.Func{Name: name, Type: &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4}}})
	return at(name, steps)
}
