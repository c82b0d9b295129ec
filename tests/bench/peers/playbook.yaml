- hosts: all
  become: true
  tasks:
    - ansible.builtin.copy:
        src: content
        dest: "{{ folder }}/{{ inventory_hostname }}/{{ item }}"
        mode: "0644"
        owner: root
        group: root
      loop: "{{ files }}"
    - ansible.builtin.apt:
        name: "{{ packages }}"
    - ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: started
        enabled: true
      loop: "{{ services }}"
    - ansible.builtin.command: "{{ guard }}"
      check_mode: false
      changed_when: false
