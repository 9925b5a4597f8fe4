//! The processor and system that an ELF file was compiled for.

use object::elf::{
    EF_ARM_ABI_FLOAT_HARD, EF_ARM_EABI_VER5, EF_ARM_EABIMASK, ELFOSABI_GNU, ELFOSABI_SYSV, EM_386,
    EM_AARCH64, EM_ARM, EM_LOONGARCH, EM_PPC64, EM_RISCV, EM_S390, EM_X86_64, Machine, OsAbi,
};

use super::encoding::Encoding;

/// What a file was compiled for, as its ELF header states it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ElfPlatform {
    pub encoding: Encoding,
    /// `e_machine`: the processor.
    pub machine: u16,
    /// `EI_OSABI`: the operating system.
    pub os_abi: u8,
    /// `e_flags`, whose meaning depends on the processor.
    pub flags: u32,
}

impl ElfPlatform {
    /// The architecture as platform tags spell it, if wheels have a tag for it.
    pub fn architecture(&self) -> Option<&'static str> {
        // Libraries for other systems are sometimes shipped as data.
        if !matches!(OsAbi(self.os_abi), ELFOSABI_SYSV | ELFOSABI_GNU) {
            return None;
        }
        let Encoding {
            is_64_bit,
            is_big_endian,
        } = self.encoding;
        let name = match (Machine(self.machine), is_64_bit, is_big_endian) {
            (EM_386, false, false) => "i686",
            (EM_PPC64, true, true) => "ppc64",
            (EM_PPC64, true, false) => "ppc64le",
            (EM_S390, true, true) => "s390x",
            (EM_ARM, false, false) if self.is_arm_eabi5_hard_float() => "armv7l",
            (EM_X86_64, true, false) => "x86_64",
            (EM_AARCH64, true, false) => "aarch64",
            (EM_RISCV, true, false) => "riscv64",
            (EM_LOONGARCH, true, false) => "loongarch64",
            _ => return None,
        };
        Some(name)
    }

    fn is_arm_eabi5_hard_float(&self) -> bool {
        self.flags & EF_ARM_EABIMASK == EF_ARM_EABI_VER5.0
            && self.flags & EF_ARM_ABI_FLOAT_HARD != 0
    }
}
