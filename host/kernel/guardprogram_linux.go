package kernel

import (
	"slices"
	"time"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// The guard is a BPF program that Linux runs ahead of every ioctl. It keeps a QP's destroy and the agent's call
// on that QP apart, with two tables that go from a file and a handle to a deadline:
//
//	the agent holds:      enter it in holds, and if it is in destroys, take it out again and answer EBUSY
//	the agent releases:   take it out of holds
//	the owner destroys:   enter it in destroys, and wait while it is in holds
//	the owner modifies:   take it out of destroys, as the handle is a new QP's, or the destroy has failed
//
// Each side writes before it reads, so at least one sees the other. The program fails no call but the agent's.

const (
	// The agent's two requests, which no driver sees: _IO(0x1b, 0xf0) and the next. The handle is the argument.
	holdIoctl    = 0x1bf0
	releaseIoctl = 0x1bf1
	// granted is their answer. With 0, Linux would pass them on to the driver.
	granted = unix.EALREADY

	// guardPatience ends the hold of an agent that was killed, and the entry of a destroy that failed.
	guardPatience = 10 * time.Second
)

// What the program keeps on its stack, by offset from the top.
const (
	keyBytes      = 16
	keySlot       = -keyBytes
	fileSlot      = keySlot
	handleSlot    = keySlot + 8
	argumentSlot  = -24
	deadlineSlot  = -32
	headerSlot    = -40 // the first 8 bytes of it
	attributeSlot = -56
)

// The registers that outlast a call.
const (
	argument = asm.R6
	request  = asm.R7 // the ioctl's number, and then its object and method
	subject  = asm.R8 // the first attribute: a handle, or the address of a command
	command  = asm.R9
)

// The labels of its parts.
const (
	onAgent   = "agent"
	onHold    = "hold"
	onDestroy = "destroy"
	onModify  = "modify"
	parsed    = "parsed"
	pass      = "pass"
	poll      = "poll"
)

type code = asm.Instructions

func guardProgram(agent int, holds, destroys table) code {
	return slices.Concat(
		function("qpacer_guard", code{
			asm.LoadMem(asm.R2, asm.R1, 0, asm.DWord),
			asm.StoreMem(asm.RFP, fileSlot, asm.R2, asm.DWord),
			asm.LoadMem(request, asm.R1, 8, asm.DWord),
			asm.LoadMem(argument, asm.R1, 16, asm.DWord),
			asm.FnGetCurrentPidTgid.Call(),
			asm.RSh.Imm(asm.R0, 32),
			asm.JEq.Imm(asm.R0, int32(agent), onAgent),
			asm.JNE.Imm32(request, verbsIoctl-1<<32, pass),
		}),
		findVerb(),
		at(onDestroy, destroys.enter(unix.BPF_ANY), waitForRelease(), answer(0)),
		at(onModify, destroys.remove(), answer(0)),

		at(onAgent, code{
			asm.StoreMem(asm.RFP, handleSlot, argument, asm.DWord),
			asm.JEq.Imm32(request, holdIoctl, onHold),
			asm.JNE.Imm32(request, releaseIoctl, pass),
		}, holds.remove(), answer(granted)),
		at(onHold, holds.enter(unix.BPF_NOEXIST), code{asm.JNE.Imm(asm.R0, 0, "taken")},
			destroys.unlessCurrent(asm.RFP, "held"), holds.remove(), answer(unix.EBUSY)),
		at("held", answer(granted)),
		at("taken", answer(unix.EAGAIN)),

		at(pass, answer(0)),
		pollHold(holds),
	)
}

// findVerb reads a verbs ioctl. If that destroys or modifies a QP, it fills in the handle and goes to that part.
func findVerb() code {
	const (
		destroyQP      = methodDestroyQP<<16 | objectQP // an object and a method, side by side
		invokeWrite    = methodInvokeWrite << 16
		mostAttributes = 5 // of either
	)
	steps := slices.Concat(copyIn(headerSlot, 8, argument, 0), code{
		asm.LoadMem(request, asm.RFP, headerSlot+4, asm.Half),
		asm.LSh.Imm(request, 16),
		asm.LoadMem(asm.R0, asm.RFP, headerSlot+2, asm.Half),
		asm.Or.Reg(request, asm.R0),
		asm.Mov.Imm(subject, 0),
		asm.Mov.Imm(command, 0),
	})
	for i := range int32(mostAttributes) { // they may come in any order
		steps = slices.Concat(steps,
			code{asm.LoadMem(asm.R0, asm.RFP, headerSlot+6, asm.Half), asm.JLE.Imm(asm.R0, i, parsed)},
			copyIn(attributeSlot, attributeBytes, argument, headerBytes+attributeBytes*i),
			takeAttribute(subject, attrCommandIn), takeAttribute(command, attrCommand))
	}
	return slices.Concat(steps,
		at(parsed, code{
			asm.StoreMem(asm.RFP, handleSlot, subject, asm.DWord),
			asm.JEq.Imm(request, destroyQP, onDestroy),
			asm.JNE.Imm(request, invokeWrite, pass),
			asm.Mov.Imm(asm.R0, 0),
			asm.StoreMem(asm.RFP, handleSlot, asm.R0, asm.DWord),
			asm.And.Imm(command, commandMask),
			asm.JEq.Imm(command, commandDestroyQP, "read destroy"),
			asm.JNE.Imm(command, commandModifyQP&commandMask, pass),
		}),
		copyIn(handleSlot, 4, subject, modifyHandleAt), code{asm.Ja.Label(onModify)},
		at("read destroy", copyIn(handleSlot, 4, subject, handleAt)), code{asm.Ja.Label(onDestroy)},
	)
}

// takeAttribute puts the data of the attribute that was just read in a register, if it is the one with this id.
func takeAttribute(into asm.Register, id int32) code {
	skip := asm.JNE.Imm(asm.R0, id, "")
	skip.Offset = 1
	return code{asm.LoadMem(asm.R0, asm.RFP, attributeSlot, asm.Half), skip, asm.LoadMem(into, asm.RFP, attributeSlot+8, asm.DWord)}
}

// waitForRelease polls, as a BPF program has nothing to sleep on. One loop's most turns may take only a second.
func waitForRelease() code {
	return append(code{asm.StoreMem(asm.RFP, argumentSlot, argument, asm.DWord)}, slices.Repeat(code{
		asm.Mov.Imm(asm.R1, 1<<23),
		asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}.WithReference(poll),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnLoop.Call(),
	}, int(guardPatience/time.Second))...)
}

// pollHold is a turn of that loop, which gets the program's stack and returns 1 to end. It reads a byte of the
// thread's own memory in the one way that gives up the processor, which the agent may need, and fails once the
// thread is killed.
func pollHold(holds table) code {
	const stack = asm.R7
	return slices.Concat(
		function(poll, code{asm.Mov.Reg(stack, asm.R2)}),
		holds.unlessCurrent(stack, "over"),
		code{asm.FnGetCurrentTaskBtf.Call(), asm.Mov.Reg(asm.R4, asm.R0)},
		address(asm.R1, asm.RFP, -8),
		code{
			asm.Mov.Imm(asm.R2, 1),
			asm.LoadMem(asm.R3, stack, argumentSlot, asm.DWord),
			asm.Mov.Imm(asm.R5, 0),
			asm.FnCopyFromUserTask.Call(),
			asm.JNE.Imm(asm.R0, 0, "over"),
			asm.Return(),
		},
		at("over", code{asm.Mov.Imm(asm.R0, 1), asm.Return()}),
	)
}

// table is a BPF map, by its descriptor. Its methods act on the key that is on the stack.
type table int

func (t table) call(helper asm.BuiltinFunc, stack asm.Register) code {
	return slices.Concat(code{asm.LoadMapPtr(asm.R1, int(t))}, address(asm.R2, stack, keySlot), code{helper.Call()})
}

func (t table) remove() code { return t.call(asm.FnMapDeleteElem, asm.RFP) }

// enter leaves its error in R0.
func (t table) enter(flags int32) code {
	return slices.Concat(
		code{
			asm.FnKtimeGetNs.Call(),
			asm.LoadImm(asm.R1, int64(guardPatience), asm.DWord),
			asm.Add.Reg(asm.R0, asm.R1),
			asm.StoreMem(asm.RFP, deadlineSlot, asm.R0, asm.DWord),
			asm.Mov.Imm(asm.R4, flags),
		},
		address(asm.R3, asm.RFP, deadlineSlot),
		t.call(asm.FnMapUpdateElem, asm.RFP),
		// An exchange is a full barrier, so every processor sees the entry before this one reads the other table.
		code{asm.Mov.Imm(asm.R1, 0), asm.Xchg.Mem(asm.RFP, asm.R1, asm.DWord, deadlineSlot)},
	)
}

// unlessCurrent goes to a label unless the key is there, and its deadline has not come.
func (t table) unlessCurrent(stack asm.Register, label string) code {
	const deadline = asm.R9
	return append(t.call(asm.FnMapLookupElem, stack),
		asm.JEq.Imm(asm.R0, 0, label),
		asm.LoadMem(deadline, asm.R0, 0, asm.DWord),
		asm.FnKtimeGetNs.Call(),
		asm.JGE.Reg(asm.R0, deadline, label))
}

// copyIn reads the caller's memory into a slot. What cannot be read, Linux refuses by itself.
func copyIn(slot, bytes int32, base asm.Register, offset int32) code {
	return slices.Concat(address(asm.R1, asm.RFP, slot), address(asm.R3, base, offset),
		code{asm.Mov.Imm(asm.R2, bytes), asm.FnCopyFromUser.Call(), asm.JNE.Imm(asm.R0, 0, pass)})
}

func address(into, base asm.Register, offset int32) code {
	return code{asm.Mov.Reg(into, base), asm.Add.Imm(into, offset)}
}

func answer(errno unix.Errno) code { return code{asm.Mov.Imm(asm.R0, -int32(errno)), asm.Return()} }

func at(label string, parts ...code) code {
	joined := slices.Concat(parts...)
	joined[0] = joined[0].WithSymbol(label)
	return joined
}

// function names one. Where a program has a callback, Linux needs each function's name and result, and not its parameters.
func function(name string, body code) code {
	body[0] = btf.WithFuncMetadata(body[0], &btf.Func{Name: name, Type: &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4}}})
	return at(name, body)
}
